"""Runs consolidation, and lets the owner read its journal, answer it and undo it."""

import asyncio
from datetime import datetime

from ...config.errors import InputError
from ...memory.facts import unconsolidated
from ...memory.facts.portraits import PORTRAITS_JOB
from ...memory.facts.unconsolidated import NIGHT_JOB
from ...record.items import parse_id
from ...record.leases import Lease
from ..feature import FeatureContext
from . import journal
from .consolidation import consolidate, judge_of, recover
from .journal import JournalEntry, NightRun
from .skill_candidates import SkillCandidates
from .tables import nights

RUNS_A_NIGHT = 5


class Consolidator:
    def __init__(self, context: FeatureContext, skills: SkillCandidates) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._skills = skills

    def runs(self, limit: int = 5) -> list[NightRun]:
        """The latest first."""
        with self._record.read() as db:
            return journal.night_runs(db, limit)

    def pending(self) -> list[JournalEntry]:
        """What waits for the owner's answer, and could still be carried out."""
        with self._record.read() as db:
            judge = judge_of(self._memory, db)
            return [
                each
                for each in journal.waiting(db)
                if each.action == "skill" or judge.decide(each.change).outcome != "rejected"
            ]

    def answer(self, proposal_id: str | int, *, accept: bool) -> JournalEntry:
        entry_id = parse_id(proposal_id)
        with self._record.write() as db:
            if (entry := journal.entry(db, entry_id)).status != "waiting":
                raise InputError(f"Proposal {entry_id} is already {entry.status}.")
            if not accept:
                journal.update(db, entry_id, status="declined")
            elif entry.action == "skill":
                self._skills.install(entry)
                journal.update(db, entry_id, status="applied", reason="you accepted it")
            else:
                judge = judge_of(self._memory, db)
                if (verdict := judge.decide(entry.change)).outcome == "rejected":
                    raise InputError(f"Proposal {entry_id} is out of date: {verdict.reason}.")
                # Under its own run's id, so that undoing the run undoes this too.
                run_id = int(entry.run.removeprefix("run"))
                journal.carry_out(db, judge, run_id, entry_id, entry.change)
                journal.update(db, entry_id, reason="you accepted it")
            entry = journal.entry(db, entry_id)
        self._context.jobs.request(PORTRAITS_JOB)
        return entry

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
        with self._record.read() as db:
            return unconsolidated.is_due(
                db, now.astimezone(self._memory.zone), self._memory.settings.night.hour
            )

    async def work(self) -> list[NightRun]:
        """Read all that is new, a page a run. With nothing new there is no run."""
        done: list[NightRun] = []
        async with Lease(self._record, NIGHT_JOB).held():
            await asyncio.to_thread(recover, self._memory)
            await asyncio.to_thread(self._defer_backlog)
            while len(done) < RUNS_A_NIGHT and await asyncio.to_thread(self._has_news):
                model = await self._context.models.background(NIGHT_JOB)
                done += reversed(
                    await asyncio.to_thread(self.runs, await consolidate(self._memory, model))
                )
        if done:
            await asyncio.to_thread(self._context.jobs.request, PORTRAITS_JOB)
        return done

    def _defer_backlog(self) -> None:
        with self._record.write() as db:
            unconsolidated.defer_backlog(db)

    def _has_news(self) -> bool:
        with self._record.read() as db:
            return unconsolidated.oldest(db) is not None
