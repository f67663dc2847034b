"""Runs the thinking loop within its budget, keeps its notes, and offers some to the owner.

A note is never searched or mined, so a guess cannot come back as something known.
"""

import asyncio
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...memory.batches.skipping import WITHHELD, fit_to_show
from ...memory.facts.claims import is_quoted
from ...memory.memory import Memory
from ...memory.quoting import quote, stamp
from ...memory.search.scope import Scope
from ...models.tokens import count_tokens
from ...record.database import get_property, set_property
from ...record.details import Detail, always_stored
from ...record.items import PRIVATE, SELECT_ITEMS, Item, load_items
from ...record.schema import items
from ...record.storing import LAST_ID, Draft, store
from ...record.withdrawal import erasures_so_far, lost_words_since
from ..feature import FeatureContext
from .tables import thoughts
from .thinking.loop import Certainty, Move, Musing, Remembered, think

THINK_JOB = "think"

_LATEST_TEXTS = 30
_OPENING_TOKENS = 1_500
_SEARCH_TOKENS = 500
_EXCERPT_CHARS = 600
_OWN = (
    items.c.origin == "owner",
    items.c.audience == PRIVATE,
    items.c.space.is_not(None),
    ~WITHHELD,
)
_EARLIER_NOTES = 8
_LEADS = {"observation": "I noticed: ", "guess": "A guess: "}


@dataclass(frozen=True)
class Note:
    id: int
    time: datetime
    certainty: Certainty
    text: str
    rests_on: int | None


@dataclass(frozen=True, kw_only=True)
class NoteDetail(Detail):
    certainty: Certainty = always_stored("guess")  # noqa: RUF009
    rests_on: int | None = always_stored(None)


def opening_lines(memory: Memory, after: int, earlier: Iterable[Note]) -> list[Remembered]:
    """The owner's latest words, and the loop's own last notes."""
    newest = SELECT_ITEMS.where(items.c.id > after, *_OWN).order_by(items.c.id.desc())
    with memory.record.read() as db:
        said = _quoted(memory, (Item(*row) for row in db.execute(newest.limit(_LATEST_TEXTS))))
    room = _OPENING_TOKENS
    fitting = [each for each in said if (room := room - count_tokens(each.line)) >= 0]
    noted = (Remembered(note.id, f"Your earlier {note.certainty}: {note.text}") for note in earlier)
    return [*reversed(fitting), *noted]


def search(memory: Memory, query: str) -> list[Remembered]:
    """Recall for the loop, of nobody else's words: a note may be sent in the agent's own voice."""
    hits = memory.search.run(query, datetime.now(UTC), Scope(), _SEARCH_TOKENS, None)
    ids = [int(hit.id) for hit in hits if hit.origin in ("owner", "agent")]
    with memory.record.read() as db:
        found = load_items(db, ids)
        allowed = fit_to_show(db, (found[key] for key in ids))
    return _quoted(memory, (item for item in allowed if item.audience == PRIVATE))


def keep(
    db: Connection, musing: Musing, earlier: Collection[int], erasures: int
) -> list[tuple[Note, bool]]:
    """Store the notes, and say of each whether the model would tell it."""
    read = load_items(db, musing.read)
    if lost_words_since(db, erasures, read.values()):
        return []  # Something was erased while the model was reading it.
    read = {key: item for key, item in read.items() if key not in earlier}
    kept = []
    for move in musing.notes:
        text = " ".join(move.note.split())
        basis = {str(key): item for key, item in read.items()}.get(move.memory.lstrip("#"))
        detail = NoteDetail(certainty=_certainty(move, basis), rests_on=basis and basis.id)
        draft = Draft("note", text, "agent", detail=detail, derived_from=list(read))
        db.execute(thoughts.insert(), {"item_id": store(db, [draft])[0]})
        kept.append((latest(db, 1)[0], move.tell))
    return kept


def latest(db: Connection, limit: int) -> list[Note]:
    kept = SELECT_ITEMS.join(thoughts).where(items.c.text.is_not(None), ~items.c.replaced)
    notes = []
    for row in db.execute(kept.order_by(thoughts.c.item_id.desc()).limit(limit)):
        detail = NoteDetail.of(row.detail)
        notes.append(Note(row.id, row.time, detail.certainty, row.text, detail.rests_on))
    return notes


def _certainty(move: Move, basis: Item | None) -> Certainty:
    """An observation if the model says so and quotes the owner, and otherwise a guess."""
    shown = basis and basis.origin == "owner" and is_quoted(move.quote, basis.text)
    return "observation" if shown and move.kind == "observation" else "guess"


def _quoted(memory: Memory, found: Iterable[Item]) -> list[Remembered]:
    return [Remembered(e.id, quote(e, (0, _EXCERPT_CHARS), None, memory.zone)) for e in found]


class Thinking:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory = context, context.memory
        self._settings = self._memory.settings.thinking

    def notes(self, limit: int = 20) -> list[Note]:
        """The last notes, the latest first."""
        with self._memory.record.read() as db:
            return latest(db, limit)

    def is_due(self) -> bool:
        with self._memory.record.read() as db:
            rested = time.time() - float(get_property(db, "thought_at") or 0)
            if rested < self._settings.every_minutes * 60:
                return False
            news = items.c.id > int(get_property(db, "thought_through") or 0)
            return db.scalar(select(items.c.id).where(news, *_OWN).limit(1)) is not None

    async def run(self) -> list[Note]:
        """Think about what the owner has said since the last time, if anything."""
        memory = self._memory
        erasures, through, earlier, opening, budget = await asyncio.to_thread(self._prepare)
        if len(opening) == len(earlier):
            return []

        async def recall(query: str) -> list[Remembered]:
            return await asyncio.to_thread(search, memory, query)

        model = await self._context.models.background(THINK_JOB)
        now = f"Now: {stamp(datetime.now(UTC), memory.zone)}"
        steps = self._settings.steps
        musing = await think(model.ask, recall, now, opening, steps=steps, tokens=budget)
        return await asyncio.to_thread(self._conclude, musing, earlier, through, erasures)

    def _prepare(self) -> tuple[int, int, list[Note], list[Remembered], int]:
        memory = self._memory
        with memory.record.read() as db:
            erasures, earlier = erasures_so_far(db), latest(db, _EARLIER_NOTES)
            after = int(get_property(db, "thought_through") or 0)
            through = db.execute(LAST_ID).scalar_one()
        today = (each for each in memory.usage.by_day(1) if each.purpose == THINK_JOB)
        spent = sum(each.input_tokens + each.output_tokens for each in today)
        opening = opening_lines(memory, after, earlier)
        return erasures, through, earlier, opening, self._settings.tokens_per_day - spent

    def _conclude(
        self, musing: Musing, earlier: list[Note], through: int, erasures: int
    ) -> list[Note]:
        with self._memory.record.write() as db:
            kept = keep(db, musing, [note.id for note in earlier], erasures)
            set_property(db, "thought_at", str(time.time()))
            if musing.steps:
                set_property(db, "thought_through", str(through))
        for note in [note for note, tell in kept if tell][:1]:
            text = _LEADS[note.certainty] + note.text
            self._context.offer(text, f"thought {note.rests_on or note.id}", [note.id])
        return [note for note, _ in kept]
