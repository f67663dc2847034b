"""JSON values under a namespace and a key. Each is an item, so recall and erasure reach it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select

from ..config.errors import InputError
from ..config.limits import MESSAGE_CHARS, RECALL_HITS
from ..memory.memory import Memory
from ..memory.search.hits import Hit
from ..memory.search.scope import Scope
from ..record import withdrawal
from ..record.details import DocumentDetail, always_stored
from ..record.schema import items, stored_values
from ..record.storing import Draft, store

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
class Value:
    id: int
    namespace: Namespace
    key: str
    value: dict[str, Any]
    created: datetime
    updated: datetime


@dataclass(frozen=True)
class _Among(Scope):
    among: Sequence[int] = ()

    def conditions(self, db: Connection) -> list[ColumnElement[bool]]:
        # Written into the statement, since there may be more than a database takes as parameters.
        ids = bindparam("among", list(self.among), expanding=True, literal_execute=True)
        return [*super().conditions(db), items.c.id.in_(ids)]


class Values:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._record = memory, memory.record

    def get(self, namespace: Namespace, key: str) -> Value | None:
        with self._record.read() as db:
            return next(_read(db, stored_values.c.path == self._path(namespace, key)), None)

    def under(self, prefix: Namespace) -> list[Value]:
        """The most recently written first."""
        start = self._path(prefix)
        with self._record.read() as db:
            return list(_read(db, stored_values.c.path.between(start, f"{start}z")))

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
            if old := next(_read(db, stored_values.c.path == path), None):
                withdrawal.retire(db, [old.id])
            (item_id,) = store(db, [draft])
            created = old.created if old else draft.time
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

    def ranked(self, query: str, among: Sequence[Value], limit: int) -> list[tuple[Value, float]]:
        by_id = {each.id: each for each in among}
        hits = recall_within(self._memory, query, _Among(among=list(by_id)), limit)
        return [(by_id[int(hit.id)], hit.score) for hit in hits]

    def _path(self, namespace: Namespace, key: str | None = None) -> str:
        parts = [("label", label) for label in namespace] + [("key", key or "")] * (key is not None)
        return "".join(self._record.keyed_hash(*part).hex() for part in parts)


def recall_within(memory: Memory, query: str, scope: Scope, limit: int) -> list[Hit]:
    memory.upkeep.wait()
    budget = memory.settings.recall.budget_tokens
    return memory.search.run(query, datetime.now(UTC), scope, budget, min(limit, RECALL_HITS))


def _read(db: Connection, where: ColumnElement[bool]) -> Iterator[Value]:
    for item_id, stored, time, created in db.execute(_CURRENT.where(where)).all():
        detail = ValueDetail.of(stored)
        value = dict(detail.value or {})
        yield Value(item_id, tuple(detail.namespace), detail.key, value, created, time)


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
