"""Fills the log's gaps.

Erased entries are written again from those of their sources that remain, and a message that was
set aside is observed once the owner asks to have it tried again.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from ...record import withdrawal
from ...record.database import Record
from ...record.items import Item, are_unchanged, derived_from, load_items
from ...record.schema import items, log_parts, observations
from ..background_model import BackgroundModel
from ..batches.skipping import to_read_again
from . import log
from .entries import Entry
from .writers import OBSERVE_JOB, Observer, observer_reader


@dataclass(frozen=True)
class _Gap:
    item_id: int
    part_id: int
    priority: str
    sources: list[int]


async def rebuild(record: Record, model: BackgroundModel, observer: Observer) -> None:
    reader = observer_reader(record, model, observer)
    successors: dict[int, list[int]] = {}
    # Oldest first, so that a reflection's sources are rebuilt before it is.
    for gap in await asyncio.to_thread(_gaps, record):
        ids = [key for source in gap.sources for key in successors.get(source, [source])]
        left = await asyncio.to_thread(_remaining, record, ids)
        if left and left[0].kind == "message":
            left, entries = await reader.as_one(left) or ([], [])
        else:  # The entries it had merged stand in for it until the next reflection.
            entries = [
                Entry(gap.priority, [index], None, [each.text or ""])
                for index, each in enumerate(left)
            ]
        successors[gap.item_id] = await asyncio.to_thread(_fill, record, gap, entries, left)
    for message in await asyncio.to_thread(_to_try_again, record):
        async for _, entries in reader.in_parts([message]):
            await asyncio.to_thread(_add_late, record, message, entries)


def _to_try_again(record: Record) -> list[Item]:
    with record.read() as db:
        ids = db.scalars(to_read_again(OBSERVE_JOB)).all()
    return _remaining(record, list(ids))


def _add_late(record: Record, message: Item, entries: list[Entry]) -> None:
    """Add entries to the densest part that covers the message, if one does yet."""
    covering = (
        select(log_parts.c.id)
        .join(items, items.c.id == log_parts.c.through_id)
        .where(items.c.thread_id == message.thread_id, ~items.c.replaced)
        .where(log_parts.c.after < message.position, items.c.position >= message.position)
    )
    with record.write() as db:
        part_id = db.scalar(covering.order_by(log_parts.c.generation.desc()).limit(1))
        if part_id and are_unchanged(db, [message]):
            log.add_entries(db, part_id, entries, [message])
            tokens = log_parts.c.tokens + log.size([entry.text for entry in entries])
            db.execute(log_parts.update().where(log_parts.c.id == part_id).values(tokens=tokens))
            withdrawal.mark_changed(db)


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


def _fill(record: Record, gap: _Gap, entries: list[Entry], cited: Sequence[Item]) -> list[int]:
    with record.write() as db:
        if not are_unchanged(db, cited):
            return []  # More was erased meanwhile, which has asked for this job again.
        db.execute(observations.delete().where(observations.c.item_id == gap.item_id))
        withdrawal.mark_changed(db)
        return log.add_entries(db, gap.part_id, entries, cited)
