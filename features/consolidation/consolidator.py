"""Runs consolidation, and lets the owner read its journal, answer it and undo it."""

import asyncio
from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...memory.background_model import BackgroundModel
from ...memory.batches.reader import Batch, Reader
from ...memory.facts.backlog import NIGHT_JOB
from ...memory.facts.portraits import PORTRAITS_JOB
from ...record.items import parse_id
from ...record.leases import Lease
from ...record.schema import items
from ..feature import FeatureContext
from . import journal, proposer, unconsolidated
from .changes import Judge
from .deciding import OpenRun, Reviewed, reviewed
from .journal import JournalEntry, NightRun
from .skills import SkillCandidates
from .tables import nights, proposals

RUNS_A_NIGHT = 5


class Consolidator:
    """Consolidation as the owner and the job worker use it."""

    def __init__(
        self,
        context: FeatureContext,
        skills: SkillCandidates,
        pinned: Callable[[], Collection[int]],
    ) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._skills, self._pinned = skills, pinned

    def runs(self, limit: int = 5) -> list[NightRun]:
        """The last runs, the latest first."""
        with self._record.read() as db:
            return journal.night_runs(db, limit)

    def pending(self) -> list[JournalEntry]:
        """What waits for the owner's answer, and could still be carried out."""
        with self._record.read() as db:
            waiting = journal.entries(db, proposals.c.status == "waiting", ~items.c.replaced)
        if not waiting:
            return []
        pinned = self._pinned()
        with self._record.read() as db:
            judge = self._judge(pinned, db)
            return [
                each
                for each in waiting
                if each.action == "skill" or judge.decide(each.change).outcome != "rejected"
            ]

    def answer(self, proposal_id: str | int, *, accept: bool) -> JournalEntry:
        entry_id, pinned = parse_id(proposal_id), self._pinned()
        with self._record.write() as db:
            if (entry := journal.entry(db, entry_id)).status != "waiting":
                raise InputError(f"Proposal {entry_id} is already {entry.status}.")
            if not accept:
                journal.update(db, entry_id, status="declined")
            elif entry.action == "skill":
                self._skills.install(entry)
                journal.update(db, entry_id, status="applied", reason="you accepted it")
            else:
                judge = self._judge(pinned, db)
                if (verdict := judge.decide(entry.change)).outcome == "rejected":
                    raise InputError(f"Proposal {entry_id} is out of date: {verdict.reason}.")
                # Under its own run's id, so that undoing the run undoes this too.
                run_id = int(entry.run.removeprefix("run"))
                journal.carry_out(db, judge, run_id, entry_id, entry.change)
                journal.update(db, entry_id, reason="you accepted it")
            entry = journal.entry(db, entry_id)
        self._context.jobs.request(PORTRAITS_JOB)
        return entry

    def reopen(self, proposal_id: str | int) -> None:
        """Take back the owner's rejection of a proposal, so that it waits again."""
        with self._record.write() as db:
            if (entry := journal.entry(db, parse_id(proposal_id))).status != "declined":
                raise InputError(f"Proposal {entry.id} is {entry.status}, not declined.")
            journal.update(db, entry.id, status="waiting")

    def undo(self, reference: str | int) -> list[JournalEntry]:
        """Take back one entry of the journal, or all of a run such as `run3`."""
        text = str(reference).strip().lower()
        with self._record.write() as db:
            if text.startswith("run"):
                found = journal.night_runs(db, 1, nights.c.run_id == parse_id(text[3:]))
                ids = [e.id for run in found for e in run.entries if e.status == "applied"]
                if not ids:
                    raise InputError(f"There is nothing to undo in {text}. See `everthread night`.")
            else:
                ids = [parse_id(text)]
            for entry_id in reversed(ids):
                journal.undo(db, entry_id)
            undone = [journal.entry(db, entry_id) for entry_id in ids]
        self._context.jobs.request(PORTRAITS_JOB)
        return undone

    def is_due(self, now: datetime) -> bool:
        hour = self._memory.settings.night.hour
        with self._record.read() as db:
            return unconsolidated.is_due(db, now.astimezone(self._memory.zone), hour)

    async def work(self) -> list[NightRun]:
        """Read all that is new, a page a run. With nothing new there is no run."""
        done: list[NightRun] = []
        async with Lease(self._record, NIGHT_JOB).held():
            await asyncio.to_thread(self._prepare)
            while len(done) < RUNS_A_NIGHT and await asyncio.to_thread(self._has_news):
                model = await self._context.models.background(NIGHT_JOB)
                count = await self._consolidate(model)
                done += reversed(await asyncio.to_thread(self.runs, count))
        if done:
            await asyncio.to_thread(self._context.jobs.request, PORTRAITS_JOB)
        return done

    async def _consolidate(self, model: BackgroundModel) -> int:
        """Read the next page. Returns how many runs that took: one, unless it had to be halved."""
        tokens, pinned = model.reading_tokens, await asyncio.to_thread(self._pinned)
        begin = partial(OpenRun, self._context, partial(self._judge, pinned))

        def next_page() -> unconsolidated.FactPage:
            with self._record.read() as db:
                return unconsolidated.next_page(db, tokens // 4)

        async def read(batch: Batch) -> list[Reviewed]:
            shown = await asyncio.to_thread(proposer.gather, self._memory, batch, tokens, pinned)
            return [await reviewed(model, material) for material in shown]

        page = await asyncio.to_thread(next_page)
        if not page.facts:  # They have all ended since.
            await begin().decide(model, [], page.through)
            return 1
        reader = Reader(NIGHT_JOB, self._record, read, partial(reviewed, model, proposer.SAMPLE))
        runs = 0
        async for part, found in reader.in_parts(page.facts):
            await begin().decide(model, found, page.through_part(part))
            runs += 1
        return runs

    def _judge(self, pinned: Collection[int], db: Connection) -> Judge:
        return Judge(db, self._memory.zone, self._memory.settings.night.profile_tokens, pinned)

    def _prepare(self) -> None:
        with self._record.write() as db:
            # A run that died has not been probed or told of. It is made again.
            died = select(nights.c.run_id).where(nights.c.status == "probing")
            for run_id in db.scalars(died).all():
                journal.roll_back(db, run_id)
            unconsolidated.defer_backlog(db)
            unconsolidated.reread_refused_once(db)

    def _has_news(self) -> bool:
        with self._record.read() as db:
            return unconsolidated.oldest(db) is not None
