"""The memory as a LangGraph store."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore
from sqlalchemy import ColumnElement, Connection, bindparam, select

from ..config.errors import InputError
from ..config.limits import MESSAGE_CHARS, RECALL_HITS
from ..memory.memory import Memory
from ..memory.search.hits import Hit, as_hits
from ..memory.search.scope import Scope
from ..record import withdrawal
from ..record.details import DocumentDetail, always_stored
from ..record.items import BuiltInKind
from ..record.schema import items, stored_values
from ..record.storing import Draft, store
from .agent import Agent

Namespace = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ValueDetail(DocumentDetail):
    """Of the `document` that holds a value."""

    namespace: Sequence[str] = always_stored(())
    key: str = always_stored("")


_CURRENT = (
    select(items.c.id, items.c.detail, items.c.time, stored_values.c.created)
    .join(stored_values)
    .where(items.c.text.is_not(None), ~items.c.replaced)
    .order_by(items.c.id.desc())
)


@dataclass(frozen=True)
class _Among(Scope):
    among: Sequence[int] = ()

    def conditions(self, db: Connection) -> list[ColumnElement[bool]]:
        # Written into the statement, since there may be more than a database takes as parameters.
        ids = bindparam("among", list(self.among), expanding=True, literal_execute=True)
        return [*super().conditions(db), items.c.id.in_(ids)]


class Values:
    """What graphs have put in the store. Each value is a document of the record."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._record = memory, memory.record

    def get(self, namespace: Namespace, key: str) -> SearchItem | None:
        with self._record.read() as db:
            found = _read(db, stored_values.c.path == self._path(namespace, key))
        return next(iter(found.values()), None)

    def under(self, prefix: Namespace) -> dict[int, SearchItem]:
        start = self._path(prefix)
        with self._record.read() as db:
            return _read(db, stored_values.c.path.between(start, f"{start}z"))

    def put(
        self, namespace: Namespace, key: str, value: Mapping[str, Any], *, searched: bool
    ) -> None:
        """The value that it replaces leaves recall, as a retried message does."""
        plain, path = _as_json(value), self._path(namespace, key)
        text = "\n".join(["/".join([*namespace, key]), *_lines(plain)])
        detail = ValueDetail(namespace=namespace, key=key, value=plain)
        # Not mined: a program's writes must not run up model calls.
        draft = Draft("document", text, "external", detail=detail, searched=searched, mined=False)
        with self._record.write() as db:
            created = draft.time
            for old_id, old in _read(db, stored_values.c.path == path).items():
                withdrawal.retire(db, [old_id])
                created = old.created_at
            (item_id,) = store(db, [draft])
            db.execute(
                stored_values.insert(), {"item_id": item_id, "path": path, "created": created}
            )
        if searched:
            self._memory.upkeep.index_soon([item_id])

    def delete(self, namespace: Namespace, key: str) -> None:
        """Erase every version."""
        here = stored_values.c.path == self._path(namespace, key)
        with self._record.write() as db:
            if versions := db.scalars(select(stored_values.c.item_id).where(here)).all():
                withdrawal.erase(db, versions)
                db.execute(stored_values.delete().where(here))

    def _path(self, namespace: Namespace, key: str | None = None) -> str:
        parts = [("label", label) for label in namespace]
        if key is not None:
            parts.append(("key", key))
        return "".join(self._record.keyed_hash(*part).hex() for part in parts)


def _recall_within(memory: Memory, query: str, scope: Scope, limit: int) -> list[Hit]:
    memory.upkeep.wait()
    budget = memory.settings.recall.budget_tokens
    return memory.search.run(query, datetime.now(UTC), scope, budget, min(limit, RECALL_HITS))


def _read(db: Connection, where: ColumnElement[bool]) -> dict[int, SearchItem]:
    """The current values by the ids of their documents, the most recently written first."""
    found = {}
    for item_id, stored, time, created in db.execute(_CURRENT.where(where)):
        detail = ValueDetail.of(stored)
        value = dict(detail.value or {})
        found[item_id] = SearchItem(tuple(detail.namespace), detail.key, value, created, time)
    return found


def _as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    try:
        written = json.dumps(dict(value), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"A stored value must be a JSON object: {error}.") from error
    if len(written) > MESSAGE_CHARS:
        raise InputError(f"A stored value holds at most {MESSAGE_CHARS:,} characters of JSON.")
    return json.loads(written)


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """All that the value says, without JSON's escapes, which would hide words from a search."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _lines(inner, f"{name} {field}".strip())
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _lines(inner, name)
    else:
        yield f"{name}: {value}"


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
        return _scratch(self._values.under(()).values()).batch([op])[0]

    def _put(self, op: PutOp) -> None:
        if _is_memory(op.namespace):
            raise InputError(f"The namespace {MEMORY!r} is read-only. Write to any other.")
        if op.value is None:
            self._values.delete(op.namespace, op.key)
        else:
            self._values.put(op.namespace, op.key, op.value, searched=op.index is not False)

    def _get(self, op: GetOp) -> Item | None:
        if not _is_memory(op.namespace):
            return self._values.get(op.namespace, op.key)
        is_id = op.key.isascii() and op.key.isdigit() and len(op.key) < 19
        found = self._newest(Scope(), 1, items.c.id == int(op.key)) if is_id else []
        return next((e for e in map(_of_hit, found) if e.namespace == op.namespace), None)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        values = _filtered(self._values.under(op.namespace_prefix), op)
        ranked = []
        if op.query:
            scope = _Among(among=list(values))
            for hit in _recall_within(self._memory, op.query, scope, op.offset + op.limit):
                ranked.append(values.pop(int(hit.id)))
                ranked[-1].score = hit.score
        # As in LangGraph's own stores, what the search cannot rank comes last, without a score.
        return [*ranked, *values.values()]

    def _search_memory(self, op: SearchOp) -> list[SearchItem]:
        kind = "/".join(op.namespace_prefix[1:]) or None
        if kind not in (None, *get_args(BuiltInKind)):
            raise InputError(f"{kind!r} is no kind of memory. Try 'message', 'fact' or 'document'.")
        scope, limit = Scope(kind=kind), RECALL_HITS if op.filter else op.offset + op.limit
        if op.query:
            hits = _recall_within(self._memory, op.query, scope, limit)
        else:
            hits = self._newest(scope, limit)
        return list(_filtered({int(hit.id): _of_hit(hit) for hit in hits}, op).values())

    def _newest(self, scope: Scope, limit: int, *conditions: Any) -> list[Hit]:
        with self._memory.record.read() as db:
            permitted = select(items.c.id).where(*scope.conditions(db), *conditions)
            ids = db.scalars(permitted.order_by(items.c.id.desc()).limit(limit)).all()
            return as_hits(db, ids, self._memory.zone)


def _is_memory(namespace: tuple[str, ...]) -> bool:
    return namespace[:1] == (MEMORY,)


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


def _filtered(found: dict[int, SearchItem], op: SearchOp) -> dict[int, SearchItem]:
    if not op.filter:
        return found
    passing = _scratch(found.values()).search((), filter=op.filter, limit=len(found))
    places = {(each.namespace, each.key) for each in passing}
    return {key: each for key, each in found.items() if (each.namespace, each.key) in places}
