"""The memory as a LangGraph store."""

import asyncio
from collections.abc import Iterable
from typing import Any, get_args

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore
from sqlalchemy import select

from ..config.errors import InputError
from ..config.limits import RECALL_HITS
from ..memory.search.hits import Hit, as_hits
from ..memory.search.scope import Scope
from ..record.items import BuiltInKind
from ..record.schema import items
from .agent import Agent
from .store_values import Value, Values, recall_within

MEMORY = "everthread"
"""The namespace under which all that the agent remembers can be read, by kind and id."""


class MemoryStore(BaseStore):
    """What a graph puts here is kept in the agent's record, and the agent recalls it too."""

    def __init__(self, agent: Agent) -> None:
        self._memory, self._values = agent.memory, Values(agent.memory)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run(self, op: Op) -> Result:
        if isinstance(op, PutOp):
            return self._put(op)
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            search = self._search_memory if _is_memory(op.namespace_prefix) else self._search
            return search(op)[op.offset : op.offset + op.limit] if op.limit > 0 else []
        return _scratch(map(_of_value, self._values.under(()))).batch([op])[0]

    def _put(self, op: PutOp) -> None:
        if _is_memory(op.namespace):
            raise InputError(f"The namespace {MEMORY!r} is read-only. Write to any other.")
        if op.value is None:
            self._values.delete(op.namespace, op.key)
        else:
            self._values.put(op.namespace, op.key, op.value, searched=op.index is not False)

    def _get(self, op: GetOp) -> Item | None:
        if not _is_memory(op.namespace):
            value = self._values.get(op.namespace, op.key)
            return value and _of_value(value)
        is_id = op.key.isascii() and op.key.isdigit() and len(op.key) < 19
        found = self._newest(Scope(), 1, items.c.id == int(op.key)) if is_id else []
        return next((e for e in map(_of_hit, found) if e.namespace == op.namespace), None)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        values = self._values.under(op.namespace_prefix)
        passing = {(each.namespace, each.key) for each in _filtered(map(_of_value, values), op)}
        values = [each for each in values if (each.namespace, each.key) in passing]
        if not op.query:
            return [_of_value(each) for each in values]
        scores = {v.id: s for v, s in self._values.ranked(op.query, values, op.offset + op.limit)}
        places = {key: place for place, key in enumerate(scores)}
        # As in LangGraph's own stores, what the search cannot rank comes last, without a score.
        values.sort(key=lambda each: places.get(each.id, len(places)))
        return [_of_value(each, scores.get(each.id)) for each in values]

    def _search_memory(self, op: SearchOp) -> list[SearchItem]:
        kind = "/".join(op.namespace_prefix[1:]) or None
        if kind not in (None, *get_args(BuiltInKind)):
            raise InputError(f"{kind!r} is no kind of memory. Try 'message', 'fact' or 'document'.")
        scope, limit = Scope(kind=kind), RECALL_HITS if op.filter else op.offset + op.limit
        if op.query:
            hits = recall_within(self._memory, op.query, scope, limit)
        else:
            hits = self._newest(scope, limit)
        return _filtered(map(_of_hit, hits), op)

    def _newest(self, scope: Scope, limit: int, *conditions: Any) -> list[Hit]:
        with self._memory.record.read() as db:
            permitted = select(items.c.id).where(*scope.conditions(db), *conditions)
            ids = db.scalars(permitted.order_by(items.c.id.desc()).limit(limit)).all()
            return as_hits(db, ids, self._memory.zone)


def _is_memory(namespace: tuple[str, ...]) -> bool:
    return namespace[:1] == (MEMORY,)


def _of_value(value: Value, score: float | None = None) -> SearchItem:
    return SearchItem(value.namespace, value.key, value.value, value.created, value.updated, score)


def _of_hit(hit: Hit) -> SearchItem:
    value = {"text": hit.text, **hit.metadata()}
    return SearchItem(
        (MEMORY, hit.kind), hit.id, value, hit.time, hit.time, value.pop("score", None)
    )


def _scratch(found: Iterable[Item]) -> InMemoryStore:
    """LangGraph's own store over these items, so that filters and wildcards mean the same."""
    store = InMemoryStore()
    store.batch([PutOp(each.namespace, each.key, each.value) for each in found])
    return store


def _filtered(found: Iterable[SearchItem], op: SearchOp) -> list[SearchItem]:
    found = list(found)
    if not op.filter:
        return found
    passing = _scratch(found).search((), filter=op.filter, limit=len(found))
    places = {(each.namespace, each.key) for each in passing}
    return [each for each in found if (each.namespace, each.key) in places]
