"""What has become of a statement: the fact that replaced it, or one that conflicts with it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Row, select

from ..record.database import select_in
from ..record.items import Item, derived_from, load_item
from ..record.schema import facts, revisions, sources

_STATED = (
    select(facts, sources.c.source_id, sources.c.start, sources.c.stop)
    .join(sources, sources.c.item_id == facts.c.item_id)
    .where(sources.c.derived)
)
_other = facts.alias()
_CONFLICTS = (
    select(revisions.c.fact_id, revisions.c.other_id)
    .join(facts, facts.c.item_id == revisions.c.fact_id)
    .join(_other, _other.c.item_id == revisions.c.other_id)
    .where(revisions.c.action == "conflict", ~revisions.c.undone)
    .where(facts.c.valid_to.is_(None), _other.c.valid_to.is_(None))
)


@dataclass(frozen=True)
class FactUpdate:
    """One fact of an item that has ended, or that another conflicts with."""

    ended: datetime | None
    """None for a conflict."""
    other: Item | None
    """What holds in its place now, or conflicts with it. None if it simply ended."""
    span: tuple[int, int] | None = None
    """The words of a source that state it, if they are known."""
    between: Item | None = None
    """What ended it, if that has since been replaced too: a cancellation, before its refund."""

    def touches(self, start: int, stop: int) -> bool:
        return self.span is None or (self.span[0] < stop and start < self.span[1])


def conflicts_of(db: Connection, fact_ids: Collection[int]) -> dict[int, list[int]]:
    """For each fact, those that conflict with it. A conflict lasts while both hold."""
    found: dict[int, list[int]] = {}
    for one, other in select_in(db, _CONFLICTS, revisions.c.fact_id, fact_ids):
        found.setdefault(one, []).append(other)
    for other, one in select_in(db, _CONFLICTS, revisions.c.other_id, fact_ids):
        found.setdefault(one, []).append(other)
    return found


def updates_of(db: Connection, found: Collection[Item]) -> dict[int, list[FactUpdate]]:
    """The updates of each fact, and of each text that facts were drawn from."""
    own = select_in(db, select(facts), facts.c.item_id, [i.id for i in found if i.kind == "fact"])
    stated = select_in(db, _STATED, sources.c.source_id, [i.id for i in found if i.kind != "fact"])
    rows = [(row.item_id, row, None) for row in own]
    rows += [(row.source_id, row, (row.start, row.stop) if row.stop else None) for row in stated]
    conflicts = conflicts_of(db, {row.item_id for _, row, _ in rows})
    updates: dict[int, list[FactUpdate]] = {}
    for item_id, fact, span in rows:
        for other_id in conflicts.get(fact.item_id, ()):
            updates.setdefault(item_id, []).append(FactUpdate(None, load_item(db, other_id), span))
        if fact.valid_to is None:
            continue
        last = _last_successor(db, fact)
        # A text that also states what holds now, such as a merged repeat, is not outdated.
        if last and item_id in derived_from(db, [last.item_id]).get(last.item_id, ()):
            continue
        successor = load_item(db, last.item_id) if last else None
        between = load_item(db, fact.closed_by) if last and last.item_id != fact.closed_by else None
        updates.setdefault(item_id, []).append(FactUpdate(fact.valid_to, successor, span, between))
    return updates


def _last_successor(db: Connection, fact: Row) -> Row | None:
    last, seen = None, {fact.item_id}
    while fact.closed_by and fact.closed_by not in seen:
        seen.add(fact.closed_by)
        if not (later := db.execute(select(facts).filter_by(item_id=fact.closed_by)).first()):
            break
        fact = last = later
    return last
