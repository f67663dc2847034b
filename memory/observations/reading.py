"""The observer and the reflector as readers, which a text that fails does not stop."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from ...record.database import Record
from ...record.schema import items
from ..background_model import BackgroundModel
from ..batches import samples
from ..batches.reader import Batch, Reader
from ..batches.skipping import is_aside
from .entries import Entry
from .log import Observation
from .writers import Observer, Reflector, checked, unchanged

OBSERVE_JOB = "observe"
REFLECT_JOB = "reflect"


def observing(
    record: Record, desk: BackgroundModel, observer: Observer, earlier: Sequence[Observation] = ()
) -> Reader[list[Entry]]:
    async def read(batch: Batch) -> list[Entry]:
        entries = await observer(desk, batch.texts, [] if batch.alone else earlier)
        return checked(entries, batch.texts)

    return Reader(OBSERVE_JOB, record, read, lambda: read(Batch(samples.MESSAGES, alone=True)))


async def reflect_on(
    record: Record, desk: BackgroundModel, reflector: Reflector, log: Sequence[Observation]
) -> list[Entry]:
    """The log rewritten. An entry that is set aside stays in it as it is."""
    sample = [Observation(item, "medium", None, []) for item in samples.FACTS]
    by_id = {each.item.id: each for each in (*log, *sample)}
    places = {each.item.id: at for at, each in enumerate(log)}

    async def read(batch: Batch) -> list[Entry]:
        return checked(await reflector(desk, [by_id[i.id] for i in batch.texts]), batch.texts)

    reader = Reader(REFLECT_JOB, record, read, lambda: read(Batch(samples.FACTS)))
    refused = await asyncio.to_thread(_texts_set_aside, record)
    entries: list[Entry] = []
    left = dict(enumerate(unchanged(log)))
    async for part, written in reader.in_parts([e.item for e in log if e.item.text not in refused]):
        at = [places[item.id] for item in part]
        entries += [replace(each, cites=[at[index] for index in each.cites]) for each in written]
        for index in at:
            del left[index]
    for entry in left.values():
        before = sum(min(each.cites) < entry.cites[0] for each in entries)
        entries.insert(before, entry)
    return entries


def _texts_set_aside(record: Record) -> set[str]:
    """By their words, since each generation of the log holds a copy with a new id."""
    with record.read() as db:
        return set(db.scalars(select(items.c.text).where(is_aside(REFLECT_JOB))))
