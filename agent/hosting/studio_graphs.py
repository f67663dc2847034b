"""The recall and extraction graphs, each by itself over plain `messages`."""

import time
from types import SimpleNamespace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph

from ...graphs.extraction import extraction_graph
from ...graphs.recall import recall_graph
from ...memory.quoting import quote_all
from ...memory.search.scope import Scope
from ...nodes.extraction import ExtractionContext, ExtractionState
from ...nodes.recall import RecallState
from ...nodes.services import Services
from ...record import threads
from ...record.turns import from_owner
from ..agent import Agent
from .binding import Bound
from .copying import Wrap, framed
from .nodes import Messages, last_said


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


def recall_alone(agent: Agent) -> StateGraph:
    """It searches all of memory for the last message, and stores nothing."""

    def ask(state: _Asked) -> dict[str, Any]:
        return {"notes": [last_said(state)], "message": -time.monotonic_ns() // 1000}

    def answer(state: _Asked) -> dict[str, Any]:
        with agent.memory.record.read() as db:
            lines = quote_all(db, state.get("recalled", []), agent.memory.zone)
        return _listing(lines, "Nothing relevant is remembered.")

    source = recall_graph(agent.settings.recall.arms).builder
    return framed(source, _bound_to(agent, _NoTurn(agent.runner.services())), _Asked, ask, answer)


def extraction_alone(agent: Agent) -> StateGraph:
    """It stores the last message as the owner's, and mines it for facts."""
    memory = agent.memory

    def tell(state: _Told, config: RunnableConfig) -> dict[str, Any]:
        said, thread = from_owner(last_said(state)), memory.threads.ensure(thread_of(config))
        with memory.record.write() as db:
            return {"ids": threads.append(db, thread.id, [said])}

    def report(state: _Told) -> dict[str, Any]:
        facts = memory.why(str(state["ids"][0])).derived
        return _listing([f"#{fact.id} {fact.text}" for fact in facts], "It holds no lasting fact.")

    source = extraction_graph().builder
    context = ExtractionContext(memory, agent.models.load())
    return framed(source, _bound_to(agent, context), _Told, tell, report)


def thread_of(config: RunnableConfig) -> str:
    return f"studio-{config.get('configurable', {}).get('thread_id')}"


def _bound_to(agent: Agent, context: Any) -> Wrap:
    return lambda _, node: Bound(node, agent.loop, context)


def _listing(lines: list[str], otherwise: str) -> dict[str, Any]:
    return {"messages": [AIMessage("\n".join(f"- {line}" for line in lines) or otherwise)]}
