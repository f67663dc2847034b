"""Runs the calls that the model asked for."""

import asyncio
import json
import logging
from datetime import UTC, datetime
from typing import Any, cast

from langgraph.runtime import Runtime

from ..config.errors import EverthreadError, InputError, one_line
from ..config.limits import TOOL_CALLS
from ..memory import threads
from ..memory.record.items import least_trusted, load_items
from ..memory.runs.run import Run, Terms
from ..memory.storing import Draft, store
from ..tools.hooks import HookCall
from ..tools.tool import ToolContext
from .events import ToolCalled, ToolReturned
from .services import Services
from .state import TurnState, TurnUpdate

log = logging.getLogger(__name__)


async def tools(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Run each call and store its result whole. A failure is a result too: the model reads it."""
    services = runtime.context
    rounds, personalities = [*state.get("messages", [])], [*state["personalities"]]
    scope = await asyncio.to_thread(services.scope, state)
    thread = await asyncio.to_thread(_thread_name, state, services)
    for call in rounds[-1]["tool_calls"]:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        runtime.stream_writer(ToolCalled(call["id"], name, arguments))
        context = ToolContext(
            services.memory,
            scope,
            Run(
                state["message"],
                state["thread"],
                thread,
                state["audience"],
                Terms(),
                "running",
                datetime.now(UTC),
                None,
                None,
            ),
            cast(Any, None),
            services.budgets.result,
            personalities,
        )
        try:
            if sum("item" in each for each in rounds) >= TOOL_CALLS:
                raise InputError("This turn has no tool calls left. Answer with what you have.")
            if not (tool := services.tools(state).get(name)):
                raise InputError(f"There is no tool named {name!r}.")
            await services.hooks.run(HookCall("before_tool", thread, arguments, name))
            result, failed = await tool.call(context, tool.parse(json.loads(arguments))), False
        except EverthreadError as error:
            result, failed = f"Error: {error}", True
        except Exception as error:
            log.exception("The tool %s failed.", name)
            result, failed = f"Error: {one_line(error)}", True
        item_id = await asyncio.to_thread(_store_result, state, context, result)
        rounds.append({"role": "tool", "tool_call_id": call["id"], "item": item_id})
        await services.hooks.run(HookCall("after_tool", thread, result, name))
        runtime.stream_writer(ToolReturned(call["id"], name, result, failed))
    return {"messages": rounds, "personalities": personalities}


def _thread_name(state: TurnState, services: Services) -> str:
    with services.memory.record.read() as db:
        return threads.by_id(db, state["thread"]).name


def _store_result(state: TurnState, context: ToolContext, result: str) -> int:
    with context.memory.record.write() as db:
        quoted = load_items(db, context.sources).values()
        draft = Draft(
            "tool_result",
            result,
            least_trusted(["agent", *(item.origin for item in quoted)]),
            audience=state["audience"],
            derived_from=[state["message"], *context.sources],
        )
        return store(db, [draft])[0]
