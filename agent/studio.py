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
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from ..graphs.turn import build_turn
from ..record.threads import Thread
from .agent import Agent
from .hosting import ChatState, TurnNodes, places
from .hosting.copying import framed
from .hosting.studio_graphs import extraction_alone, recall_alone, thread_of

_MOST_STEPS = 10_000
_building = threading.Lock()


class _StudioNodes(TurnNodes):
    def thread_name(self, config: RunnableConfig) -> str:
        return thread_of(config)

    def first_thread(self, name: str) -> Thread:
        """An edit of a thread's first message starts over."""
        return places.new_thread(self._memory, name)


def _turn(topology: str | None) -> Callable[[Agent], Any]:
    def build(agent: Agent) -> Any:
        nodes, source = _StudioNodes(agent), build_turn(agent.settings, topology)
        return framed(source, nodes.hosted, ChatState, nodes.begin, nodes.finish)

    return build


def _factory(build: Callable[[Agent], Any]) -> Callable[[], Awaitable[CompiledStateGraph]]:
    @cache
    def compiled() -> CompiledStateGraph:
        with _building:
            return build(_agent()).compile().with_config(recursion_limit=_MOST_STEPS)

    async def factory() -> CompiledStateGraph:
        return await asyncio.to_thread(compiled)

    return factory


make_graph = _factory(_turn(None))
standard = _factory(_turn("standard"))
on_demand = _factory(_turn("on-demand"))
window = _factory(_turn("window"))
work = _factory(_turn("work"))
recall = _factory(recall_alone)
extraction = _factory(extraction_alone)


@cache
def _agent() -> Agent:
    return Agent.open(os.environ.get("EVERTHREAD_HOME") or _scratch_home())


def _scratch_home() -> str:
    """Experiments in Studio stay out of the owner's memory unless a home is given."""
    folder = tempfile.mkdtemp(prefix="everthread-studio-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
