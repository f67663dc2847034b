"""Has a model write an episode from a stretch of messages."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, func, select

from ...config.errors import InputError, InvalidOutput
from ...memory.background_model import BackgroundModel
from ...memory.batches import samples
from ...memory.batches.reader import Batch, Reader
from ...memory.index.terms import subject_terms
from ...record.items import Item, any_untrusted, are_unchanged, derived_from, least_trusted
from ...record.schema import items, sources
from .entries import SHARED, ShelfEntry
from .episode import with_field, written
from .shelves import Shelves
from .tables import episodes
from .topics.segments import transcript

DRAFT_JOB = "episode"

_PROMPT = Path(__file__).with_name("draft.md").read_text(encoding="utf-8")
_FENCED = re.compile(r"\s*```\w*\n(.*)\n```\s*", re.DOTALL)


async def draft(
    shelves: Shelves, model: BackgroundModel, messages: Sequence[Item], shelf: str
) -> ShelfEntry:
    entry = await _write(shelves, model, shelf, Batch(messages))
    return await asyncio.to_thread(_propose_if_unchanged, shelves, entry, messages)


async def draft_unasked(shelves: Shelves, model: BackgroundModel, messages: Sequence[Item]) -> None:
    """Draft an episode for the shared shelf, from those of the messages that can be read."""
    write = partial(_write, shelves, model, SHARED)
    sample = partial(write, Batch(samples.MESSAGES))
    if drafted := await Reader(DRAFT_JOB, shelves.syncer.record, write, sample).as_one(messages):
        read, entry = drafted
        await asyncio.to_thread(_propose_if_unchanged, shelves, entry, read)


def _propose_if_unchanged(shelves: Shelves, entry: ShelfEntry, read: Sequence[Item]) -> ShelfEntry:
    with shelves.syncer.record.read() as db:
        if not are_unchanged(db, read):
            raise InputError("What the episode was written from has been withdrawn since.")
    return propose(shelves, entry, read)


async def _write(shelves: Shelves, model: BackgroundModel, shelf: str, batch: Batch) -> ShelfEntry:
    messages = batch.texts
    answer = await model.instruct(_PROMPT, f"{transcript(messages, model)}\n\nWrite the episode.")
    if answer.truncated:
        raise InvalidOutput("The episode was cut off at the model's length limit.")
    text = answer.text.rpartition("</think>")[2]
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    try:
        entry = await asyncio.to_thread(shelves.checked, text, shelf)
        day = messages[-1].time.astimezone(model.zone).date()
        dated = written(with_field(entry.front, "date", day), entry.body)
        entry = await asyncio.to_thread(shelves.checked, dated, shelf)
    except InputError as error:
        raise InvalidOutput(f"The model's episode was not kept: {error}.") from None
    return entry


def propose(
    shelves: Shelves, entry: ShelfEntry, messages: Sequence[Item], *, tainted: bool = False
) -> ShelfEntry:
    """Keep it as a draft. Forgetting a source erases it, so only what it drew on is a source."""
    drawn = _drawn_on(messages, entry.body)
    if len(drawn) * 3 < len(messages):  # It is in another language, or in other words.
        drawn = messages
    origin = least_trusted(["agent", *(item.origin for item in messages)])
    entry = replace(entry, tainted=tainted or any_untrusted(messages))
    return shelves.propose(entry, origin, [item.id for item in drawn])


def waiting_draft(shelves: Shelves, messages: Sequence[Item]) -> ShelfEntry | None:
    """The draft that was written mostly from these messages, if one waits."""
    waiting, ids = shelves.drafts(), {each.id for each in messages}
    with shelves.syncer.record.read() as db:
        drawn = derived_from(db, [each.id for each in waiting])
    for each in waiting:
        if len(ids.intersection(own := drawn.get(each.id, ()))) * 2 > len(own):
            return each
    return None


def has_episode(db: Connection, messages: Sequence[Item]) -> bool:
    """Whether most of these went into one already, even one that the owner turned down."""
    used = select(func.count(sources.c.source_id.distinct())).select_from(sources)
    used = used.join(episodes, episodes.c.item_id == sources.c.item_id).join(
        items, (items.c.id == episodes.c.item_id) & items.c.text.is_not(None)
    )
    count = db.execute(used.where(sources.c.source_id.in_([m.id for m in messages]))).scalar_one()
    return count * 2 > len(messages)


def _drawn_on(messages: Sequence[Item], text: str) -> list[Item]:
    terms = set(subject_terms(text))
    return [item for item in messages if not terms.isdisjoint(subject_terms(item.text or ""))]
