"""Runs the thinking loop within its budget, keeps its notes, and offers some to the owner."""

import asyncio
import time
from datetime import UTC, datetime

from ....memory.quoting import stamp
from ....record.database import get_property, set_property
from ....record.storing import LAST_ID
from ....record.withdrawal import erasures_so_far
from ...feature import FeatureContext
from .. import notes
from ..notes import Note
from .loop import Musing, Remembered, think

THINK_JOB = "think"

_EARLIER_NOTES = 8
_LEADS = {"observation": "I noticed: ", "guess": "A guess: "}


class Thinking:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory = context, context.memory
        self._settings = self._memory.settings.thinking

    def notes(self, limit: int = 20) -> list[Note]:
        """The latest first."""
        with self._memory.record.read() as db:
            return notes.latest(db, limit)

    def is_due(self) -> bool:
        with self._memory.record.read() as db:
            rested = time.time() - float(get_property(db, "thought_at") or 0)
            is_time = rested >= self._settings.every_minutes * 60
            return is_time and notes.has_news(db, int(get_property(db, "thought_through") or 0))

    async def run(self) -> list[Note]:
        """Think about what the owner has said since the last time, if anything."""
        memory = self._memory
        erasures, through, earlier, opening, budget = await asyncio.to_thread(self._prepare)
        if len(opening) == len(earlier):
            return []

        async def recall(query: str) -> list[Remembered]:
            return await asyncio.to_thread(notes.search, memory, query)

        model = await self._context.models.background(THINK_JOB)
        now = f"Now: {stamp(datetime.now(UTC), memory.zone)}"
        steps = self._settings.steps
        musing = await think(model.ask, recall, now, opening, steps=steps, tokens=budget)
        return await asyncio.to_thread(self._conclude, musing, earlier, through, erasures)

    def _prepare(self) -> tuple[int, int, list[Note], list[Remembered], int]:
        memory = self._memory
        with memory.record.read() as db:
            erasures, earlier = erasures_so_far(db), notes.latest(db, _EARLIER_NOTES)
            after = int(get_property(db, "thought_through") or 0)
            through = db.execute(LAST_ID).scalar_one()
        today = (each for each in memory.usage.by_day(1) if each.purpose == THINK_JOB)
        spent = sum(each.input_tokens + each.output_tokens for each in today)
        opening = notes.opening(memory, after, earlier)
        return erasures, through, earlier, opening, self._settings.tokens_per_day - spent

    def _conclude(
        self, musing: Musing, earlier: list[Note], through: int, erasures: int
    ) -> list[Note]:
        with self._memory.record.write() as db:
            kept = notes.keep(db, musing, [note.id for note in earlier], erasures)
            set_property(db, "thought_at", str(time.time()))
            if musing.steps:
                set_property(db, "thought_through", str(through))
        for note in [note for note, tell in kept if tell][:1]:
            text = _LEADS[note.certainty] + note.text
            self._context.offer(text, f"thought {note.rests_on or note.id}", [note.id])
        return [note for note, _ in kept]
