"""What the entity arm asks of a graph, and the back end that answers from the record itself."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from sqlalchemy import bindparam, select

from ...record.database import Record
from ...record.items import PRIVATE
from . import links
from .tables import labels, mentions

_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Window:
    """Applied before a hub is capped, or its newest items could crowd out all that may be read."""

    audience: str = PRIVATE
    since: datetime = _EARLIEST
    until: datetime = _LATEST


class Graph(Protocol):
    def entities_of(self, item_ids: Collection[int]) -> dict[int, list[int]]:
        """For each item that mentions any, its entities' ids in order."""
        ...

    def newest_items(
        self, entity_ids: Collection[int], window: Window, limit: int
    ) -> dict[int, list[int]]:
        """For each entity that has any in the window, its items, newest first."""
        ...

    def causal_links(self, item_ids: Collection[int]) -> list[tuple[int, int]]:
        """The causes and effects in which these items are either, in order."""
        ...


_IDS = bindparam("ids", expanding=True)
_LABELS = select(labels.c.entity_id, labels.c.id).where(labels.c.entity_id.in_(_IDS))
_ENTITIES = (
    select(mentions.c.item_id, labels.c.entity_id)
    .join_from(mentions, labels)
    .where(mentions.c.item_id.in_(_IDS))
)
_NEWEST = (
    select(mentions.c.time, mentions.c.item_id)
    .where(
        mentions.c.label_id == bindparam("label"),
        mentions.c.time.between(bindparam("since"), bindparam("until")),
        (bindparam("audience") == PRIVATE) | (mentions.c.audience == bindparam("audience")),
    )
    .order_by(mentions.c.time.desc(), mentions.c.item_id.desc())
    .limit(bindparam("limit"))
)


class RecordGraph:
    def __init__(self, record: Record) -> None:
        self._record = record

    def entities_of(self, item_ids: Collection[int]) -> dict[int, list[int]]:
        found: dict[int, set[int]] = {}
        with self._record.read() as db:
            for item_id, entity_id in db.execute(_ENTITIES, {"ids": list(item_ids)}):
                found.setdefault(item_id, set()).add(entity_id)
        return {item_id: sorted(ids) for item_id, ids in found.items()}

    def newest_items(
        self, entity_ids: Collection[int], window: Window, limit: int
    ) -> dict[int, list[int]]:
        found: dict[int, set[tuple[datetime, int]]] = {}
        with self._record.read() as db:
            for entity_id, label_id in db.execute(_LABELS, {"ids": list(entity_ids)}).all():
                rows = db.execute(_NEWEST, {**vars(window), "label": label_id, "limit": limit})
                found.setdefault(entity_id, set()).update((time, key) for time, key in rows)
        return {
            entity_id: [item_id for _, item_id in sorted(rows, reverse=True)[:limit]]
            for entity_id, rows in found.items()
            if rows
        }

    def causal_links(self, item_ids: Collection[int]) -> list[tuple[int, int]]:
        with self._record.read() as db:
            return links.causal_links(db, item_ids)
