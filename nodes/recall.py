"""The nodes of the recall graph. The work itself is `memory.search`'s."""

import operator
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

from langgraph.runtime import Runtime

from ..memory.search.candidates import Candidate
from ..memory.search.hits import in_reading_order
from ..memory.search.query import Query
from ..memory.search.scope import Scope
from .events import Recalled
from .services import Services
from .state import TurnState, TurnUpdate

Update = dict[str, Any]


class RecallState(TurnState):
    """The state of the recall graph: ids and numbers only, since every step is checkpointed."""

    asked_at: float
    scope: dict[str, Any]
    rankings: Annotated[dict[str, list[int]], operator.or_]
    failures: Annotated[dict[str, str], operator.or_]
    fused: list[int]
    candidates: list[dict[str, Any]]


def plan(state: RecallState, runtime: Runtime[Services]) -> Update:
    """Read the message for names, dates and terms."""
    update: Any = {"asked_at": time.time(), "scope": asdict(runtime.context.scope(state))}
    runtime.context.queries.pop(state["message"], None)
    _query(state | update, runtime.context)
    return update


def arm(name: str) -> Callable[..., Update]:
    def search(state: RecallState, runtime: Runtime[Services]) -> Update:
        query = _query(state, runtime.context)
        failures: dict[str, str] = {}
        ranking = runtime.context.memory.search.search_arm(name, query, failures)
        return {"rankings": {name: ranking}, "failures": failures}

    return search


def fuse(state: RecallState, runtime: Runtime[Services]) -> Update:
    """Pick the candidates from the arms' rankings."""
    query = _query(state, runtime.context)
    return {"fused": runtime.context.memory.search.fuse(query, state["rankings"])}


def rerank(state: RecallState, runtime: Runtime[Services]) -> Update:
    """Put the relevant candidates in their final order."""
    ranker, query = runtime.context.memory.search.ranker, _query(state, runtime.context)
    ranked = ranker.rank(query, state["rankings"], state["fused"], None)
    return {"candidates": [vars(each) for each in ranked]}


def fit(state: RecallState, runtime: Runtime[Services]) -> TurnUpdate:
    """Keep what fits the budget."""
    services = runtime.context
    ranked = [Candidate(**each) for each in state["candidates"]]
    query = _query(state, services)
    hits = services.memory.search.fit(query, ranked, services.budgets_of(state).recall, None)
    services.queries.pop(state["message"], None)
    runtime.stream_writer(Recalled(hits, state["failures"]))
    excerpts = [excerpt for hit in in_reading_order(query, hits) for excerpt in hit.excerpts]
    return {"recalled": excerpts, "failed_arms": sorted(state["failures"])}


def _query(state: RecallState, services: Services) -> Query:
    """The turn's plan. A turn that is resumed in another process plans again."""
    if not (query := services.queries.get(state["message"])):
        text = services.message(state).text or ""
        now = datetime.fromtimestamp(state["asked_at"], UTC)
        query = services.memory.search.plan(text, now, Scope(**state["scope"]))
        services.queries[state["message"]] = query
    return query
