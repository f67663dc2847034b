"""Writes erased entries of the log again, from those of their sources that remain."""

import asyncio
from dataclasses import dataclass

from sqlalchemy import select

from .. import withdrawal
from ..background import Desk
from ..record.database import Record
from ..record.items import Item, derived_from, load_items
from ..record.schema import items, log_parts, observations
from . import log
from .entries import Entry
from .writers import Observer, checked


@dataclass(frozen=True)
class _Gap:
    item_id: int
    part_id: int
    priority: str
    sources: list[int]


async def rebuild(record: Record, desk: Desk, observer: Observer) -> None:
    successors: dict[int, list[int]] = {}
    # Oldest first, so that a reflection's sources are rebuilt before it is.
    for gap in await asyncio.to_thread(_gaps, record):
        ids = [key for source in gap.sources for key in successors.get(source, [source])]
        left = await asyncio.to_thread(_remaining, record, ids)
        if left and left[0].kind == "message":
            entries = checked(await observer(desk, left, []), left)
        else:  # The entries it had merged stand in for it until the next reflection.
            entries = [
                Entry(gap.priority, [index], None, [each.text or ""])
                for index, each in enumerate(left)
            ]
        successors[gap.item_id] = await asyncio.to_thread(_fill, record, gap, entries, left)


def _gaps(record: Record) -> list[_Gap]:
    through = items.alias("through")
    erased = (
        select(observations)
        .join(items, items.c.id == observations.c.item_id)
        .join(log_parts, log_parts.c.id == observations.c.part_id)
        .join(through, through.c.id == log_parts.c.through_id)
        .where(items.c.text.is_(None), ~through.c.replaced)
        .order_by(observations.c.item_id)
    )
    with record.read() as db:
        rows = db.execute(erased).all()
        sources = derived_from(db, [row.item_id for row in rows])
    return [_Gap(row.item_id, row.part_id, row.priority, sources[row.item_id]) for row in rows]


def _remaining(record: Record, ids: list[int]) -> list[Item]:
    with record.read() as db:
        found = load_items(db, ids)
    return [found[key] for key in sorted(found) if found[key].text is not None]


def _fill(record: Record, gap: _Gap, entries: list[Entry], cited: list[Item]) -> list[int]:
    with record.write() as db:
        if not log.all_live(db, cited):
            return []  # More was erased meanwhile, which has asked for this job again.
        db.execute(observations.delete().where(observations.c.item_id == gap.item_id))
        withdrawal.mark_changed(db)
        return log.add_entries(db, gap.part_id, entries, cited) if entries else []
