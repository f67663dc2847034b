"""Reads the entity graph: its back end in the record, and the strength of ties."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, select

from ...record.database import Record, in_batches
from ...record.items import PRIVATE
from ...record.schema import items, sources
from . import links
from .tables import IDS, labels, mentions

_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

_LABELS = select(labels.c.entity_id, labels.c.id).where(labels.c.entity_id.in_(IDS))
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

_COMPARED_CHARS = 300
_derived = items.alias()
# A derived item stands on its sources, and any other on itself.
_SOURCES = (
    select(_derived.c.id, items.c.speaker, func.substr(items.c.text, 1, _COMPARED_CHARS))
    .outerjoin(sources, (sources.c.item_id == _derived.c.id) & sources.c.derived)
    .join(items, items.c.id == func.coalesce(sources.c.source_id, _derived.c.id))
    .where(
        _derived.c.id.in_(IDS),
        items.c.origin != "agent",
        items.c.role.is_distinct_from("assistant"),
        items.c.text.is_not(None),
    )
)


@dataclass(frozen=True)
class MentionFilter:
    """Which mentions a search may see.

    It applies before a hub is capped, or its newest items could crowd out all that may be read.
    """

    audience: str = PRIVATE
    since: datetime = _EARLIEST
    until: datetime = _LATEST


class RecordGraph:
    def __init__(self, record: Record) -> None:
        self._record = record

    def entities_of(self, item_ids: Collection[int]) -> dict[int, list[int]]:
        with self._record.read() as db:
            return links.entities_of(db, item_ids)

    def newest_items(
        self, entity_ids: Collection[int], mention_filter: MentionFilter, limit: int
    ) -> dict[int, list[int]]:
        """For each entity, its items that pass the filter, newest first."""
        found: dict[int, set[tuple[datetime, int]]] = {}
        with self._record.read() as db:
            for entity_id, label_id in db.execute(_LABELS, {"ids": list(entity_ids)}).all():
                rows = db.execute(
                    _NEWEST, {**vars(mention_filter), "label": label_id, "limit": limit}
                )
                found.setdefault(entity_id, set()).update((time, key) for time, key in rows)
        return {
            entity_id: [item_id for _, item_id in sorted(rows, reverse=True)[:limit]]
            for entity_id, rows in found.items()
            if rows
        }

    def causal_links(self, item_ids: Collection[int]) -> list[tuple[int, int]]:
        with self._record.read() as db:
            return links.causal_links(db, item_ids)


def count_ties(
    db: Connection, entities_of: Mapping[int, Sequence[int]], besides: Collection[int]
) -> Counter[int]:
    """For each entity in these items, how many sources put it there.

    The same words from the same speaker count once, and the assistant's not at all.
    """
    sources_of = defaultdict[int, set[tuple[str | None, str]]](set)
    shared = [key for key, ids in entities_of.items() if any(e not in besides for e in ids)]
    for batch in in_batches(shared):
        for item_id, speaker, text in db.execute(_SOURCES, {"ids": batch}):
            for entity_id in entities_of[item_id]:
                sources_of[entity_id].add((speaker, text.casefold().strip()))
    return Counter({key: len(sources_of[key]) for key in sorted(sources_of) if key not in besides})
