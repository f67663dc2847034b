"""Every change to a fact is a revision in a run. This is the only code that makes one."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, Row, func, select

from ...record import withdrawal
from ...record.database import in_batches
from ...record.details import Detail
from ...record.items import Item, derived_from, load_item, load_items
from ...record.schema import facts, items, revisions, runs, sources
from ...record.storing import set_detail

Action = Literal[
    "add", "confirm", "close", "correct", "merge", "retire", "conflict", "split", "promote", "drop"
]
"""The last two change a line of the profile."""


def begin_run(db: Connection, kind: str) -> int:
    row = {"kind": kind, "time": datetime.now(UTC)}
    return db.execute(runs.insert().returning(runs.c.id), row).scalar_one()


def note(
    db: Connection, run_id: int, action: Action, fact_id: int, other_id: int | None = None
) -> None:
    """Store a revision.

    `other_id` is the source that confirms the fact, or the fact that takes its place,
    conflicts with it or was split from it.

    For a line of the profile, it is the line's first version.
    """
    row = {"run_id": run_id, "action": action, "fact_id": fact_id, "other_id": other_id}
    db.execute(revisions.insert(), {**row, "undone": False})


def source_ids(db: Connection, fact_id: int) -> list[int]:
    return derived_from(db, [fact_id]).get(fact_id, [])


def ending(db: Connection, fact_id: int) -> Row:
    """When the fact ended, and the id of the fact that ended it."""
    query = select(facts.c.valid_to, facts.c.closed_by).where(facts.c.item_id == fact_id)
    return db.execute(query).one()


def last_revision(db: Connection) -> int:
    return db.scalar(select(func.max(revisions.c.id))) or 0


def set_end(db: Connection, fact_id: int, valid_to: datetime | None, closed_by: int | None) -> None:
    own = facts.c.item_id == fact_id
    db.execute(facts.update().where(own).values(valid_to=valid_to, closed_by=closed_by))
    until = valid_to.isoformat() if valid_to else None
    _set_validity(db, load_item(db, fact_id), past=bool(valid_to), until=until)
    mark_outdated_sources(db, source_ids(db, fact_id))


def set_start(db: Connection, fact_id: int, valid_from: datetime) -> None:
    db.execute(items.update().where(items.c.id == fact_id).values(time=valid_from))
    withdrawal.mark_changed(db)


def hand_over(db: Connection, fact_id: int, to_id: int, stated_in: Collection[int]) -> None:
    """Give these of a fact's sources, and the facts that it ended, to its like."""
    moved = (sources.c.item_id == fact_id, sources.c.source_id.in_(stated_in))
    db.execute(sources.update().where(*moved).values(item_id=to_id))
    db.execute(facts.update().where(facts.c.closed_by == fact_id).values(closed_by=to_id))


def mark_outdated_sources(db: Connection, item_ids: Collection[int]) -> None:
    """Mark each message all of whose facts have ended as past, so it is ranked and shown so."""
    for source in load_items(db, item_ids).values():
        ends = select(facts.c.valid_to).join(sources, sources.c.item_id == facts.c.item_id)
        found = db.scalars(ends.where(sources.c.source_id == source.id, sources.c.derived)).all()
        if source.text is not None:
            _set_validity(db, source, past=bool(found) and all(found))


def withdraw(db: Connection, item_ids: Collection[int], *, keep_corrections: bool) -> None:
    """Drop the facts among these items. One that they had ended holds on in their place.

    With `keep_corrections`, one that they had shown to be false stays false.
    """
    for batch in in_batches(list(item_ids)):
        for fact_id in db.scalars(select(facts.c.item_id).where(facts.c.item_id.in_(batch))).all():
            valid_to, closed_by = ending(db, fact_id)
            ended = select(facts.c.item_id).where(facts.c.closed_by == fact_id)
            if keep_corrections:
                ended = ended.join(items, items.c.id == facts.c.item_id).where(
                    facts.c.valid_to > items.c.time
                )
            for earlier in db.scalars(ended).all():
                set_end(db, earlier, valid_to, closed_by)
            db.execute(facts.delete().where(facts.c.item_id == fact_id))
            mark_outdated_sources(db, source_ids(db, fact_id))


def _set_validity(db: Connection, item: Item, *, past: bool, until: str | None = None) -> None:
    set_detail(db, item.id, replace(Detail.of(item.detail), past=past, until=until))
