"""Works through the messages of a thread that are in no slice yet."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import ColumnElement, Connection, Row, func, select

from ....memory.background_model import BackgroundModel
from ....memory.batches import samples
from ....memory.batches.reader import Batch, Reader
from ....memory.batches.skipping import DECLINED, WITHHELD, is_aside
from ....record.database import Record
from ....record.items import (
    SELECT_ITEMS,
    Item,
    any_untrusted,
    are_unchanged,
    least_trusted,
    load_item,
    load_items,
)
from ....record.schema import items
from ....record.storing import Draft, revise, store
from ..tables import SliceDetail, slices
from .segments import FRAME_TOKENS, TopicSegment, cut

SLICE_JOB = "slice"
SLICE_MESSAGES = 200
"""A longer topic is closed, and goes on as another."""
UNASKED_MESSAGES = 400
"""A longer backlog, such as an import, is sliced only when the owner asks."""

_MESSAGE_TOKENS = 300
_END = 2**31 - 1
STANDING = (items.c.text.is_not(None), ~items.c.replaced)


@dataclass(frozen=True)
class Unsliced:
    """The next messages to slice, with the open slice that they may continue."""

    messages: list[Item]
    open_slice: Item | None
    is_inside: bool
    """Whether it reaches up to a later slice, so that its last topic is closed too."""


async def slice_next(
    record: Record, model: BackgroundModel, thread_id: int, everything: bool
) -> list[int] | None:
    """Slice one batch. Returns the slices that it closed and that are worth an episode."""
    batch = await asyncio.to_thread(
        _next_batch, record, thread_id, model.reading_tokens, everything
    )
    if batch is None:
        return None

    async def read(part: Batch) -> tuple[Unsliced, list[TopicSegment]]:
        is_first = part.texts[0] is batch.messages[0] and not part.alone
        is_last = part.texts[-1] is batch.messages[-1]
        own = Unsliced(
            [*part.texts], batch.open_slice if is_first else None, batch.is_inside and is_last
        )
        return own, await cut(model, own.messages, own.open_slice and own.open_slice.text)

    sample = partial(cut, model, samples.MESSAGES, None)
    reader = Reader(SLICE_JOB, record, read, sample, on_request=everything)
    closed: list[int] = []
    async for _, (part, segments) in reader.in_parts(batch.messages):
        closed += await asyncio.to_thread(_store, record, thread_id, part, segments)
    return closed


def waiting(db: Connection, thread_id: int) -> int:
    """How many messages follow the thread's last slice."""
    own = (items.c.thread_id == thread_id, items.c.position > _sliced_through(db, thread_id))
    newest = select(items.c.id).where(*own, *STANDING).limit(UNASKED_MESSAGES).subquery()
    return db.execute(select(func.count()).select_from(newest)).scalar_one()


def current_messages(db: Connection, thread_id: int) -> list[Item]:
    """The messages of the thread's open topic, with any that are not sliced yet."""
    after = _sliced_through(db, thread_id, slices.c.closed)
    return _messages(db, thread_id, after + 1, _END, SLICE_MESSAGES, newest=True)


def messages_of(db: Connection, slice_id: int) -> list[Item]:
    row = db.execute(select(slices).join(items).where(items.c.id == slice_id, *STANDING)).first()
    return _messages(db, row.thread_id, row.first, row.last, _END) if row else []


def drop_withdrawn(db: Connection) -> list[int]:
    """Forget the slices that were erased or retried away. Returns their threads."""
    standing = select(items.c.id).where(items.c.id == slices.c.item_id, *STANDING).exists()
    return sorted(set(db.scalars(slices.delete().where(~standing).returning(slices.c.thread_id))))


def _sliced_through(db: Connection, thread_id: int, *conditions: ColumnElement[bool]) -> int:
    own = select(slices.c.last).join(items).where(slices.c.thread_id == thread_id, *STANDING)
    return db.scalar(own.where(*conditions).order_by(slices.c.last.desc()).limit(1)) or 0


def _messages(
    db: Connection,
    thread_id: int,
    first: int,
    last: int,
    limit: int,
    *only: ColumnElement[bool],
    newest: bool = False,
) -> list[Item]:
    own = (items.c.thread_id == thread_id, items.c.position.between(first, last), *STANDING)
    order = items.c.position.desc() if newest else items.c.position
    rows = db.execute(SELECT_ITEMS.where(*own, *only).order_by(order).limit(limit))
    found = [Item(*row) for row in rows]
    return found[::-1] if newest else found


def _next_batch(record: Record, thread_id: int, tokens: int, everything: bool) -> Unsliced | None:
    with record.write(durable=False) as db:
        drop_withdrawn(db)
    with record.read() as db:
        own = select(slices).where(slices.c.thread_id == thread_id).order_by(slices.c.last)
        rows = db.execute(own).all()
        for before, after in zip([None, *rows], [*rows, None], strict=True):
            first, last = before.last + 1 if before else 1, after.first - 1 if after else _END
            if first <= last and (found := _in_gap(db, thread_id, first, last, everything)):
                fitting = _fitting(found, tokens)
                joins = before and not before.closed and _adjoins(db, before, fitting[0])
                open_slice = load_item(db, before.item_id) if before and joins else None
                return Unsliced(fitting, open_slice, after is not None and fitting == found)
    return None


def _in_gap(db: Connection, thread_id: int, first: int, last: int, everything: bool) -> list[Item]:
    readable = [items.c.text != "", ~is_aside(SLICE_JOB), ~(DECLINED if everything else WITHHELD)]
    found = _messages(db, thread_id, first, last, UNASKED_MESSAGES + 1, *readable)
    if everything or len(found) <= UNASKED_MESSAGES:
        return found
    # Of a long backlog only the end is taken, and what is left is still too long to be taken next.
    newest = _messages(db, thread_id, first, last, SLICE_MESSAGES // 2, *readable, newest=True)
    is_far = newest[0].position > found[-1].position
    return (newest if is_far else found) if last == _END else []


def _adjoins(db: Connection, row: Row, message: Item) -> bool:
    between = _messages(db, row.thread_id, row.last + 1, message.position - 1, 1)
    return not between and row.last - row.first + 1 < SLICE_MESSAGES


def _fitting(messages: list[Item], tokens: int) -> list[Item]:
    for count, item in enumerate(messages[:SLICE_MESSAGES]):
        if (tokens := tokens - min(item.tokens, _MESSAGE_TOKENS) - FRAME_TOKENS) < 0:
            return messages[: max(count, 1)]
    return messages[:SLICE_MESSAGES]


def _store(
    record: Record, thread_id: int, batch: Unsliced, segments: Sequence[TopicSegment]
) -> list[int]:
    read = [*batch.messages, *filter(None, [batch.open_slice])]
    own, reached = slices.c.thread_id == thread_id, slices.c.first <= batch.messages[-1].position
    with record.write() as db:
        taken = select(slices.c.item_id).where(own, slices.c.last >= read[0].position, reached)
        if not are_unchanged(db, read) or db.scalar(taken.limit(1)):
            return []  # Something was erased meanwhile, or another process was quicker.
        newest = 0
        for number, each in enumerate(segments):
            joined = batch.open_slice if number == 0 and each.topic.continues else None
            newest = _store_segment(db, each, joined, tainted=any_untrusted(read))
        left_open = 0 if batch.is_inside else newest
        closing = slices.update().where(
            own, reached, ~slices.c.closed, slices.c.item_id != left_open
        )
        closed = db.scalars(closing.values(closed=True).returning(slices.c.item_id)).all()
        return [key for key, item in load_items(db, closed).items() if _is_worth_keeping(item)]


def _store_segment(
    db: Connection, each: TopicSegment, joined: Item | None, *, tainted: bool
) -> int:
    topic, messages = each.topic, each.messages
    first = joined or messages[0]
    keywords = f" ({', '.join(topic.keywords)})" if topic.keywords else ""
    draft = Draft(
        "slice",
        f"{topic.title}: {topic.summary}{keywords}",
        least_trusted(["agent", first.origin, *(item.origin for item in messages)]),
        first.time,
        thread_id=first.thread_id,
        audience=first.audience,
        detail=SliceDetail(
            title=topic.title,
            summary=topic.summary,
            keywords=topic.keywords,
            worth_keeping=topic.worth_keeping or bool(joined and _is_worth_keeping(joined)),
        ),
        derived_from=[item.id for item in messages],
        tainted=tainted,
    )
    end = {"last": messages[-1].position, "ended": messages[-1].time}
    if joined:
        revise(db, joined.id, draft)
        db.execute(slices.update().where(slices.c.item_id == joined.id), end)
        return joined.id
    (item_id,) = store(db, [draft])
    start = {"item_id": item_id, "thread_id": first.thread_id, "first": first.position}
    db.execute(slices.insert(), {**start, **end, "closed": False})
    return item_id


def _is_worth_keeping(item: Item) -> bool:
    return SliceDetail.of(item.detail).worth_keeping
