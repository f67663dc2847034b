"""The graphs that LangGraph Studio runs. `langgraph.json` names this module's factories.

Studio cannot pass live objects as context, and speaks in plain `messages`. So each graph is a copy
whose nodes are bound to one agent, between a node that reads the message and one that answers.
"""

import asyncio
import atexit
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..graphs.extraction import extraction_graph
from ..graphs.recall import recall_graph
from ..graphs.turn import build_turn
from ..memory.quoting import quote_all
from ..memory.search.scope import Scope
from ..nodes.extraction import ExtractionContext, ExtractionState
from ..nodes.recall import RecallState
from ..nodes.services import Services
from ..record import threads
from ..record.threads import Thread
from ..record.turns import from_owner
from .agent import Agent
from .hosting.copying import Bound, Wrap, framed
from .hosting.nodes import ChatState, Messages, TurnNodes, last_said, new_thread
from .runner.runner import MOST_STEPS

_building = threading.Lock()


class _Asked(RecallState):
    messages: Messages


class _Told(ExtractionState):
    messages: Messages


class _NoTurn:
    """Services for a question that is stored nowhere: it travels in `notes`."""

    def __init__(self, services: Services) -> None:
        self.memory, self.budgets_of = services.memory, services.budgets_of
        self.queries = services.queries

    def message(self, state: Any) -> Any:
        return SimpleNamespace(text=state["notes"][0])

    def scope(self, _: Any) -> Scope:
        self.memory.upkeep.wait()
        return Scope()


def _recall_alone(agent: Agent) -> StateGraph:
    """A graph that searches all of memory for the last message, and stores nothing."""

    def ask(state: _Asked) -> dict[str, Any]:
        return {"notes": [last_said(state)], "message": -time.monotonic_ns() // 1000}

    def answer(state: _Asked) -> dict[str, Any]:
        with agent.memory.record.read() as db:
            lines = quote_all(db, state.get("recalled", []), agent.memory.zone)
        return _listing(lines, "Nothing relevant is remembered.")

    source = recall_graph(agent.settings.recall.arms).builder
    return framed(source, _bound_to(agent, _NoTurn(agent.runner.services())), _Asked, ask, answer)


def _extraction_alone(agent: Agent) -> StateGraph:
    """A graph that stores the last message as the owner's, and mines it for facts."""
    memory = agent.memory

    def tell(state: _Told, config: RunnableConfig) -> dict[str, Any]:
        said, thread = from_owner(last_said(state)), memory.threads.ensure(_thread_of(config))
        with memory.record.write() as db:
            return {"ids": threads.append(db, thread.id, [said])}

    def report(state: _Told) -> dict[str, Any]:
        facts = memory.why(str(state["ids"][0])).derived
        return _listing([f"#{fact.id} {fact.text}" for fact in facts], "It holds no lasting fact.")

    source = extraction_graph().builder
    context = ExtractionContext(memory, agent.models.load())
    return framed(source, _bound_to(agent, context), _Told, tell, report)


def _thread_of(config: RunnableConfig) -> str:
    return f"studio-{config.get('configurable', {}).get('thread_id')}"


def _bound_to(agent: Agent, context: Any) -> Wrap:
    return lambda _, node: Bound(node, agent.loop, context)


def _listing(lines: list[str], otherwise: str) -> dict[str, Any]:
    return {"messages": [AIMessage("\n".join(f"- {line}" for line in lines) or otherwise)]}


class _StudioNodes(TurnNodes):
    def thread_name(self, config: RunnableConfig) -> str:
        return _thread_of(config)

    def first_thread(self, name: str) -> Thread:
        """An edit of a thread's first message starts over."""
        return new_thread(self._memory, name)


def _turn(topology: str | None) -> Callable[[Agent], Any]:
    def build(agent: Agent) -> Any:
        nodes, source = _StudioNodes(agent), build_turn(agent.settings, topology)
        return framed(source, nodes.hosted, ChatState, nodes.begin, nodes.finish)

    return build


def _factory(build: Callable[[Agent], Any]) -> Callable[[], Awaitable[CompiledStateGraph]]:
    @cache
    def compiled() -> CompiledStateGraph:
        with _building:
            return build(_agent()).compile().with_config(recursion_limit=MOST_STEPS)

    async def factory() -> CompiledStateGraph:
        return await asyncio.to_thread(compiled)

    return factory


make_graph = _factory(_turn(None))
standard = _factory(_turn("standard"))
on_demand = _factory(_turn("on-demand"))
window = _factory(_turn("window"))
work = _factory(_turn("work"))
recall = _factory(_recall_alone)
extraction = _factory(_extraction_alone)


@cache
def _agent() -> Agent:
    return Agent.open(os.environ.get("EVERTHREAD_HOME") or _scratch_home())


def _scratch_home() -> str:
    """Experiments in Studio stay out of the owner's memory unless a home is given."""
    folder = tempfile.mkdtemp(prefix="everthread-studio-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
