"""The nodes of the recall graph. The work itself is `memory.search`'s."""

import operator
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

from langgraph.runtime import Runtime

from ..memory.search import ranking
from ..memory.search.query import Query
from ..memory.search.ranking import Candidate
from ..memory.search.scope import Scope
from .events import Recalled
from .services import Services
from .state import TurnState, TurnUpdate

Update = dict[str, Any]


class RecallState(TurnState):
    """Plain data only, since every step is checkpointed."""

    query: dict[str, Any]
    rankings: Annotated[dict[str, list[int]], operator.or_]
    candidates: list[dict[str, Any]]


def plan(state: RecallState, runtime: Runtime[Services]) -> Update:
    """Read the message for names, dates and terms."""
    services = runtime.context
    text = services.message(state).text or ""
    return {
        "query": asdict(services.memory.search.plan(text, datetime.now(UTC), services.scope(state)))
    }


def arm(name: str) -> Callable[..., Update]:
    def search(state: RecallState, runtime: Runtime[Services]) -> Update:
        return {"rankings": {name: runtime.context.memory.search.search_arm(name, _query(state))}}

    return search


def fuse(state: RecallState) -> Update:
    """Merge the arms' rankings."""
    return {"candidates": [vars(each) for each in ranking.fuse(state["rankings"])]}


def rerank(state: RecallState, runtime: Runtime[Services]) -> Update:
    """Put the candidates in their final order."""
    ranked = runtime.context.memory.search.rerank(_query(state), _candidates(state))
    return {"candidates": [vars(each) for each in ranked]}


def fit(state: RecallState, runtime: Runtime[Services]) -> TurnUpdate:
    """Keep what is relevant and fits the budget."""
    services = runtime.context
    hits = services.memory.search.fit(
        _query(state), _candidates(state), services.budgets.recall, None
    )
    runtime.stream_writer(Recalled(hits))
    return {"recalled": [excerpt for hit in hits for excerpt in hit.excerpts]}


def _query(state: RecallState) -> Query:
    return Query(**{**state["query"], "scope": Scope(**state["query"]["scope"])})


def _candidates(state: RecallState) -> list[Candidate]:
    return [Candidate(**{**each, "signals": {**each["signals"]}}) for each in state["candidates"]]
