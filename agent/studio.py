"""The graph that LangGraph Studio runs. `langgraph.json` names this module's factory.

Studio cannot pass live objects as context, and speaks in plain `messages`. So the turn graph runs
as a subgraph of one node, which binds the services and maps Studio's thread to one in the record.
"""

import asyncio
import atexit
import contextvars
import os
import shutil
import tempfile
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..config.paths import Home
from ..graphs.turn import build_turn
from ..memory.turns import checked_message
from ..nodes.events import Event, Finished
from .core import Core

_building = asyncio.Lock()
_workers: dict[Core, asyncio.Task[None]] = {}


async def make_graph() -> CompiledStateGraph:
    async with _building:
        core, graph = await asyncio.to_thread(_build)
    if core not in _workers:
        _workers[core] = asyncio.create_task(
            core.worker.run_forever(), context=contextvars.Context()
        )
    return graph


@cache
def _build() -> tuple[Core, CompiledStateGraph]:
    core = Core(Home.locate(os.environ.get("EVERTHREAD_HOME") or _scratch_home()))
    topology: Any = build_turn(core.settings).compile()

    async def turn(state: MessagesState, config: RunnableConfig) -> dict[str, list[AIMessage]]:
        name = f"studio-{config.get('configurable', {}).get('thread_id')}"
        thread = await asyncio.to_thread(core.memory.threads.ensure, name)
        text, turns = checked_message(state["messages"][-1].text), await core.turns()
        events: list[Event] = []
        async with core.holding(thread.id):
            await turns.run(thread, text, events.append, subgraph=topology)
        return {"messages": [AIMessage(e.reply.text) for e in events if isinstance(e, Finished)]}

    graph: Any = StateGraph(MessagesState).add_node(turn).add_edge(START, "turn").compile()
    return core, graph


def _scratch_home() -> str:
    """Experiments in Studio stay out of the owner's memory unless a home is given."""
    folder = tempfile.mkdtemp(prefix="everthread-studio-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
