"""Keeps commitments up to date from talk, and puts them in the prompt and the briefing."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import accumulate

from sqlalchemy import select

from ...memory.batches.reader import Batch, Reader
from ...memory.batches.skipping import WITHHELD, is_aside
from ...memory.quoting import as_one_line
from ...memory.search.scope import Scope
from ...record.database import change_in, get_property, set_property
from ...record.items import SELECT_ITEMS, Item
from ...record.schema import items
from ...tools.tool import Tool
from ..feature import Feature, FeatureContext, JobHandler, Periodic, Section, Upcoming
from . import store
from .book import CommitmentBook
from .lines import full_line, trusted_line
from .tables import flagged

COMMITMENTS_JOB = "commitments"

_IN_PROMPT = 60
_IN_EXTRACTION = 15
_BATCH = 12
_DAY_SECONDS = 86_400
_UNSOUGHT = "commitments_unsought_through"
"""The property in which an upgrade leaves the id of the last item that was there before."""
_SOUGHT = 30
_CUES = (
    "I promised that I would do it",
    "I told them I'll get it done by next week",
    "I lent them money, and they still owe me",
    "I am still waiting for the refund, or for their answer",
)
_SOON = timedelta(days=3)
_WARNED_BEFORE = timedelta(hours=9)
_ALL_OPEN = (
    "Open commitments, {count} in all. If fewer follow, the commitments tool lists the rest:"
)


class Commitments(Feature):
    """Follows what is promised, owed and waited for. `book` is `agent.commitments`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.memory.record.projections.append(store.CommitmentProjection())
        self.book = CommitmentBook(self.memory)

    def tools(self) -> Iterable[Tool]:
        from .tool import TOOL

        return [TOOL] if self.memory.settings.memory.facts else []

    def prompt(self) -> Section:
        """It does not say what is overdue, so that it changes only when a commitment does."""
        with self.memory.record.read() as db:
            if not (found := store.listed(db, ["open"], self.memory.zone, _IN_PROMPT)):
                return Section()
            lines = [_ALL_OPEN.format(count=store.count_open(db))]
            lines += (trusted_line(db, each) for each in found)
        worded = "\n".join(f"Commitment {full_line(each)}" for each in found if not each.trusted)
        return Section("\n".join(lines), "agent", if_tainted=worded)

    def briefing(self, now: datetime) -> Mapping[str, Sequence[tuple[int, str]]]:
        today = now.astimezone(self.memory.zone).date()
        overdue, due, waiting = [], [], []
        for each in self.book.all():
            what = f"I promised: {each.what}" if each.who == "agent" else each.what
            line = int(each.wording_id), f"{each.due}: {what}" if each.due else what
            if each.due and each.due < today:
                overdue.insert(0, line)  # The briefing is short, and old ones matter least.
            elif each.due and each.due <= today + _SOON:
                due.append(line)
            elif each.who == "owed":
                waiting.append(line)
        return {"Due": due, "Overdue": overdue, "Waiting for": waiting}

    def upcoming(self, now: datetime) -> Iterable[Upcoming]:
        """From the afternoon before one is due, while there is still time to act."""
        zone = self.memory.zone
        today = now.astimezone(zone).date()
        for each in self.book.all():
            if not (each.due and each.trusted and each.who == "owner"):
                continue
            begins = datetime.combine(each.due, time(), zone)
            if begins - _WARNED_BEFORE <= now < (ends := begins + timedelta(days=1)):
                line = f"Due {'today' if each.due == today else 'tomorrow'}: {each.what}"
                ids = [*map(int, [each.wording_id, *each.sources])]
                yield Upcoming(f"commitment {each.id} {each.due}", line, each.what, ends, ids)

    def jobs(self) -> Mapping[str, JobHandler]:
        return {COMMITMENTS_JOB: self._judge_flagged} if self.memory.extracts else {}

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._request_catching_up, _DAY_SECONDS)]

    def open_lines(self) -> str:
        """For extraction, so that it notices the end of one that is told in other words."""
        with self.memory.record.read() as db:
            found = store.listed(db, ["open"], self.memory.zone, _IN_EXTRACTION)
            lines = [f"- {each.what if each.trusted else trusted_line(db, each)}" for each in found]
        return "\n".join(["Open commitments:", *map(as_one_line, lines)]) if lines else ""

    def flag(self, item_ids: Sequence[int]) -> None:
        """Have these messages judged: extraction says that they bear on a commitment."""
        if not item_ids:
            return
        with self.memory.record.write() as db:
            change_in(db, flagged.delete(), flagged.c.item_id, item_ids)
            db.execute(flagged.insert(), [{"item_id": key} for key in set(item_ids)])
        self.context.jobs.request(COMMITMENTS_JOB)

    def _request_catching_up(self) -> None:
        with self.memory.record.read() as db:
            is_needed = bool(get_property(db, _UNSOUGHT))
        if is_needed:
            self.context.jobs.request(COMMITMENTS_JOB)

    def _catch_up(self) -> None:
        """Once, flag the likeliest messages among those mined before there were commitments."""
        with self.memory.record.read() as db:
            if not (last_id := get_property(db, _UNSOUGHT)):
                return
        now, scope = datetime.now(UTC), Scope(kind="message")
        hits = (hit for cue in _CUES for hit in self.memory.search.run(cue, now, scope, 0, _SOUGHT))
        self.flag([int(h.id) for h in hits if h.origin == "owner" and int(h.id) <= int(last_id)])
        with self.memory.record.write() as db:
            set_property(db, _UNSOUGHT, "")

    async def _judge_flagged(self) -> None:
        from . import judging

        await asyncio.to_thread(self._catch_up)
        model = await self.context.models.background(COMMITMENTS_JOB)

        async def read(batch: Batch) -> None:
            await judging.judge(self.memory, model.ask, batch.texts, alone=batch.alone)

        try_samples = partial(judging.try_samples, self.memory, model.ask)
        reader = Reader(COMMITMENTS_JOB, self.memory.record, read, try_samples)
        while messages := await asyncio.to_thread(self._next_flagged, model.reading_tokens // 2):
            async for part, _ in reader.in_parts(messages):
                await asyncio.to_thread(self._unflag, part)

    def _next_flagged(self, tokens: int) -> list[Item]:
        """The oldest flagged messages that may be read, as many as fit."""
        waiting = items.c.id.in_(select(flagged.c.item_id))
        readable = items.c.text != "", ~items.c.replaced, ~WITHHELD, ~is_aside(COMMITMENTS_JOB)
        query = SELECT_ITEMS.where(waiting, *readable).order_by(items.c.id).limit(_BATCH)
        with self.memory.record.read() as db:
            found = [Item(*row) for row in db.execute(query)]
        sizes = accumulate(each.tokens for each in found)
        return [m for m, size in zip(found, sizes, strict=True) if size <= tokens] or found[:1]

    def _unflag(self, messages: Sequence[Item]) -> None:
        with self.memory.record.write() as db:
            change_in(db, flagged.delete(), flagged.c.item_id, [each.id for each in messages])
