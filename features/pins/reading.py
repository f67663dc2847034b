"""Reads what is new in the record, and pins what belongs in every prompt."""

import threading

from sqlalchemy import ColumnElement, Connection, func, select

from ...memory.batches.tables import unmined
from ...memory.confidences import drawn_from_confidences
from ...memory.erasure.words import overlaps
from ...memory.index import vectors
from ...memory.memory import Memory
from ...models.onnx_model import Floats
from ...record.database import get_property, set_property
from ...record.details import FactDetail, MessageDetail
from ...record.items import PRIVATE, Item, are_unchanged, is_own_statement, load_items
from ...record.schema import facts, items, sources
from ...record.storing import Draft, store
from .spotting import SENTENCE_CHARS, Spotted, Spotter
from .tables import BY_MODEL, TOPICS, Topic, pin_queue, pins

_BATCH = 48
_LONGEST_TOKENS = 1_000
"""A longer message is something pasted."""
_QUEUED_THROUGH = "pins_queued_through"
_OWNERS = (
    items.c.origin == "owner",
    items.c.audience == PRIVATE,
    (items.c.kind == "fact") | ((items.c.kind == "message") & (items.c.role == "user")),
    items.c.tokens.between(1, _LONGEST_TOKENS),
)


class PinReader:
    """Goes through the owner's private messages and facts once, the newest first."""

    def __init__(self, memory: Memory) -> None:
        self._record, self._space = memory.record, memory.search.embedder.space
        self.spotter = Spotter(memory.search.embedder, memory.search.discretion)
        self._discretion = memory.search.discretion
        self._lock = threading.Lock()

    def is_behind(self) -> bool:
        with self._record.read() as db:
            return bool(_last_unqueued(db) or self._next(db))

    def read_some(self) -> bool:
        """Read one batch. True if more may wait. Raises `ModelError` if the embedder fails."""
        if self._record.is_read_only:
            return False
        with self._lock:
            self._queue_new()
            with self._record.read() as db:
                batch = list(load_items(db, self._next(db)).values())
                own = [*filter(_is_own_words, batch)]
                known = self._stored_vectors(db, own)
                confided = drawn_from_confidences(db, [e.id for e in batch if e.kind == "fact"])
            if not batch:
                return False
            spotted = self.spotter.spot([each.text or "" for each in own], known)
            found = dict(zip([each.id for each in own], spotted, strict=True))
            marked = self._marked(batch)
            with self._record.write(durable=False) as db:
                for item in sorted(batch, key=lambda each: each.id):
                    # Another process may have read it meanwhile, or erased some of it.
                    taken = pin_queue.delete().where(pin_queue.c.item_id == item.id)
                    if are_unchanged(db, [item]) and db.execute(taken).rowcount:
                        if item.kind != "fact":
                            _pin_sentences(db, item, found.get(item.id, []))
                        elif item.id not in confided:
                            _pin_fact(db, item, marked.get(item.id), found.get(item.id, []))
            return len(batch) == _BATCH

    def read_again_what_lost_a_pin(self) -> None:
        """After an erasure, since the rest of a sentence may still be worth one."""
        erased = select(pins.c.item_id).join(items).where(items.c.text.is_(None))
        said_in = select(sources.c.source_id).where(
            sources.c.item_id.in_(erased.where(items.c.kind == "pin", ~pins.c.removed))
        )
        with self._record.write() as db:
            _queue(db, items.c.id.in_(said_in))
            db.execute(pins.delete().where(pins.c.item_id.in_(erased.correlate(None))))
            gone = select(items.c.id).where(
                items.c.id == pin_queue.c.item_id, items.c.text.is_(None)
            )
            db.execute(pin_queue.delete().where(gone.exists()))

    def _queue_new(self) -> None:
        with self._record.read() as db:
            if not _last_unqueued(db):
                return
        with self._record.write(durable=False) as db:
            if last := _last_unqueued(db):
                _queue(db, items.c.id > _queued_through(db))
                set_property(db, _QUEUED_THROUGH, str(last))

    def _next(self, db: Connection) -> list[int]:
        """A message is read once it has its vectors, so the embedder is loaded and at work."""
        is_ready = (items.c.space == self._space) | ((items.c.kind == "fact") & ~items.c.replaced)
        ready = select(items.c.id).where(items.c.id == pin_queue.c.item_id, is_ready).exists()
        waiting = select(pin_queue.c.item_id).where(ready).order_by(pin_queue.c.item_id.desc())
        return list(db.scalars(waiting.limit(_BATCH)))

    def _stored_vectors(self, db: Connection, own: list[Item]) -> dict[str, Floats]:
        """The vectors of the texts that were embedded whole. Most are a single sentence."""
        whole = {e.id: e.text for e in own if e.text and len(vectors.pieces_of(e.text)) == 1}
        stored = vectors.VectorBatch.of(vectors.pieces_of_items(db, self._space, whole))
        keys = (stored.ids >> vectors.PIECE_BITS).tolist()
        return {whole[key]: vector for key, vector in zip(keys, stored.matrix, strict=True)}

    def _marked(self, batch: list[Item]) -> dict[int, Topic]:
        """The topics of the facts that extraction marked, if they rest on the owner alone."""
        marked: dict[int, Topic] = {}
        for item in batch:
            topic, text = FactDetail.of(item.detail).pin, item.text or ""
            is_fit = item.kind == "fact" and item.is_trusted and len(text) <= SENTENCE_CHARS
            if is_fit and topic in TOPICS and not self._discretion.are_secret([text])[0]:
                marked[item.id] = topic
        return marked


def _is_own_words(item: Item) -> bool:
    is_typed = item.kind == "message" or is_own_statement(item)
    return is_typed and item.is_trusted and not MessageDetail.of(item.detail).forwarded_by


def _queued_through(db: Connection) -> int:
    return int(get_property(db, _QUEUED_THROUGH) or 0)


def _last_unqueued(db: Connection) -> int | None:
    return db.scalar(select(func.max(items.c.id)).where(items.c.id > _queued_through(db), *_OWNERS))


def _queue(db: Connection, which: ColumnElement[bool]) -> None:
    new = select(items.c.id).where(which, *_OWNERS, items.c.id.not_in(select(pin_queue.c.item_id)))
    db.execute(pin_queue.insert().from_select(["item_id"], new))


def _pin_fact(db: Connection, fact: Item, marked: Topic | None, spotted: list[Spotted]) -> None:
    """Pin it if the model marked it, if it takes a pinned fact's place, or if it reads like one."""
    if not fact.is_trusted or db.scalar(select(pins.c.item_id).where(pins.c.item_id == fact.id)):
        return
    replaced = select(pins).join(facts, facts.c.item_id == pins.c.item_id)
    before = db.execute(replaced.where(facts.c.closed_by == fact.id, ~pins.c.removed)).first()
    if marked:
        add_row(db, fact.id, marked, BY_MODEL)
    elif before and len(fact.text or "") <= SENTENCE_CHARS:
        add_row(db, fact.id, before.topic, before.weight)
    elif spotted:
        add_row(db, fact.id, spotted[0].topic, spotted[0].probability)


def _pin_sentences(db: Connection, message: Item, spotted: list[Spotted]) -> None:
    if not spotted:
        return
    placed = select(sources.c.start, sources.c.stop).join(pins, pins.c.item_id == sources.c.item_id)
    placed = placed.join(items, items.c.id == pins.c.item_id).where(items.c.kind == "pin")
    taken = [(a, b) for a, b in db.execute(placed.where(sources.c.source_id == message.id))]
    is_unmined = bool(db.scalar(select(unmined.c.item_id).where(unmined.c.item_id == message.id)))
    for each in spotted:
        if overlaps(each.span, taken):
            continue
        start, stop = each.span
        text = (message.text or "")[start:stop]
        draft = Draft("pin", text, "owner", message.time, derived_from=[message.id], tainted=False)
        (pin_id,) = store(db, [draft])
        db.execute(
            sources.update().where(sources.c.item_id == pin_id).values(start=start, stop=stop)
        )
        add_row(db, pin_id, each.topic, each.probability, provisional=is_unmined)


def add_row(
    db: Connection,
    item_id: int,
    topic: Topic,
    weight: float,
    *,
    provisional: bool = False,
    removed: bool = False,
) -> None:
    """Give an item this row in `pins`, in place of any that it has."""
    db.execute(pins.delete().where(pins.c.item_id == item_id))
    row = {"item_id": item_id, "topic": topic, "weight": weight}
    db.execute(pins.insert(), {**row, "provisional": provisional, "removed": removed})
