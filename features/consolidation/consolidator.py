"""Runs consolidation, and lets the owner read its journal, answer it and undo it."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...memory.background_model import BackgroundModel
from ...memory.batches.reader import Batch, Reader
from ...memory.facts import history
from ...memory.facts.backlog import NIGHT_JOB
from ...memory.facts.portraits import PORTRAITS_JOB
from ...memory.memory import Memory
from ...memory.search.engine import Search
from ...memory.search.scope import Scope
from ...record.items import Item, load_items, parse_id
from ...record.leases import Lease
from ...record.schema import items, sources
from ..feature import FeatureContext
from . import journal, profile, proposer, unconsolidated
from .changes import Judge, MemoryChange, Verdict
from .journal import JournalEntry, NightRun
from .proposer import Material
from .skills import SkillCandidates
from .tables import nights, proposals

MOST_ENDINGS = 10
MOST_QUESTIONS = 3
RUNS_A_NIGHT = 5

_PROBE_HITS = 5
_QUESTIONS_A_FACT = 2
_BYSTANDERS = 8


@dataclass(frozen=True)
class Probe:
    """A question put to recall before and after a run, and the fact that it must find."""

    question: str
    fact_id: int


def _probes_for(
    db: Connection, changes: Sequence[MemoryChange], shown: Sequence[Item]
) -> list[Probe]:
    """Each touched fact's own words, the owner's latest questions that recalled it, and others."""
    touched = {key for change in changes for key in change.facts}
    if not touched:
        return []
    bystanders = [fact for fact in shown if fact.id not in touched][:_BYSTANDERS]
    own = [fact for fact in shown if fact.id in touched]
    return [
        *(Probe(fact.text or "", fact.id) for fact in (*own, *bystanders)),
        *(Probe(question, fact.id) for fact in own for question in _questions(db, fact.id)),
    ]


def answered(search: Search, probes: Collection[Probe], heirs: dict[int, int]) -> set[Probe]:
    """The probes whose fact, or one that has taken its place, is among the first hits."""
    found = set()
    for probe in probes:
        hits = search.run(probe.question, datetime.now(UTC), Scope(kind="fact"), 0, _PROBE_HITS)
        line = [probe.fact_id]
        while line[-1] in heirs:
            line.append(heirs[line[-1]])
        if any(int(hit.id) in line for hit in hits):
            found.add(probe)
    return found


def _questions(db: Connection, fact_id: int) -> Sequence[str]:
    reply = items.alias("reply")
    asked = (
        select(items.c.text)
        .join(reply, reply.c.parent_id == items.c.id)
        .join(sources, sources.c.item_id == reply.c.id)
        .where(sources.c.source_id == fact_id, ~sources.c.derived)
        .where(items.c.origin == "owner", items.c.text.is_not(None))
    )
    return db.scalars(asked.order_by(items.c.id.desc()).limit(_QUESTIONS_A_FACT)).all()


async def _consolidate(memory: Memory, model: BackgroundModel) -> int:
    """Read the next page. Returns how many runs that took: one, unless it had to be halved."""

    def next_page() -> unconsolidated.FactPage:
        with memory.record.read() as db:
            return unconsolidated.next_page(db, model.reading_tokens // 4)

    async def read(batch: Batch) -> tuple[Material, list[MemoryChange]]:
        material = await asyncio.to_thread(proposer.gather, memory, batch, model.reading_tokens)
        return material, await proposer.propose(model, material)

    page = await asyncio.to_thread(next_page)
    if not page.facts:  # They have all ended since, and the profile may have to follow.
        await asyncio.to_thread(_try_out, memory, *await read(Batch([])), page.through)
        return 1
    sample = partial(proposer.propose, model, proposer.SAMPLE)
    runs = 0
    async for part, proposed in Reader(NIGHT_JOB, memory.record, read, sample).in_parts(page.facts):
        await asyncio.to_thread(_try_out, memory, *proposed, page.through_part(part))
        runs += 1
    return runs


def _judge(memory: Memory, db: Connection) -> Judge:
    return Judge(db, memory.zone, memory.settings.night.profile_tokens)


def _try_out(memory: Memory, material: Material, changes: list[MemoryChange], through: int) -> None:
    """One run: probe, decide, probe again, and keep the changes or roll them back."""
    # Facts first, so that no line is written from one that is about to end.
    changes = sorted(changes, key=lambda change: change.action == "promote")
    with memory.record.read() as db:
        judge = _judge(memory, db)
        facts = (each for each in changes if each.action != "promote")
        endings = [each for each in facts if judge.decide(each).outcome != "rejected"]
        asked = set(_probes_for(db, endings, material.facts))
    before = answered(memory.search, asked, {})
    with memory.record.write() as db:
        run_id = history.begin_run(db, "night")
        counts = {"probes": len(asked), "found_before": len(before), "found_after": 0}
        row = {"run_id": run_id, "read_through": through, "status": "probing"}
        db.execute(nights.insert(), row | counts)
        ended = _decide(db, _judge(memory, db), run_id, changes, material)
    heirs = {each.facts[0]: each.facts[1] for each in ended if each.action != "retire"}
    after = answered(memory.search, asked, heirs) if ended else before
    with memory.record.write() as db:
        own = nights.update().where(nights.c.run_id == run_id)
        db.execute(own.values(status="kept", found_after=len(after)))
        if not before <= after:
            journal.roll_back(db, run_id, "rolled back")


def _decide(
    db: Connection, judge: Judge, run_id: int, changes: list[MemoryChange], material: Material
) -> list[MemoryChange]:
    """Journal each change, and apply those that pass. Returns those that ended a fact."""
    ended: list[MemoryChange] = []
    questions, read = 0, {fact.id: fact.text for fact in material.facts}
    for change in changes:
        now = load_items(db, change.facts).values()
        if not all(fact.text and fact.text == read.get(fact.id, fact.text) for fact in now):
            continue  # It was erased, or lost words, while the model was reading it.
        verdict = judge.decide(change)
        if verdict.outcome != "rejected" and _was_decided(db, change):
            verdict = Verdict("rejected", "it has been put to you, undone or rolled back before")
        ends = verdict.outcome == "applied" and change.action != "promote"
        if asks := verdict.outcome == "waiting":
            questions += 1
        if (ends and len(ended) == MOST_ENDINGS) or (asks and questions > MOST_QUESTIONS):
            verdict = Verdict("rejected", "one run may change or ask only so much")
        words = "" if verdict.outcome == "rejected" else change.words
        columns = {"status": verdict.outcome, "reason": verdict.reason, "line_id": change.line_id}
        entry_id = journal.add(db, run_id, change.action, change.facts, words, **columns)
        if verdict.outcome == "applied":
            journal.carry_out(db, judge, run_id, entry_id, change)
            if ends:
                ended.append(change)
    return ended


def _was_decided(db: Connection, change: MemoryChange) -> bool:
    """Whether it was put to the owner, or taken back, before. It is then not done again."""
    interrupted = select(nights.c.run_id).where(nights.c.status == "interrupted")
    past = journal.entries(
        db,
        proposals.c.status != "rejected",
        proposals.c.run_id.not_in(interrupted),
        (proposals.c.action == "promote") == (change.action == "promote"),
    )
    if change.action != "promote":
        return any(each.about == change.facts for each in past)
    lines = profile.versions(db)
    unwanted = [line.facts for line in lines if line.state == "removed"]
    unwanted += [each.about for each in past if each.status in ("undone", "declined", "waiting")]
    kept = {key for line in lines if line.state == "stands" for key in line.facts}
    added = set(change.facts) - kept
    return any(added.intersection(ids) or set(ids) == set(change.facts) for ids in unwanted)


class Consolidator:
    def __init__(self, context: FeatureContext, skills: SkillCandidates) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._skills = skills

    def runs(self, limit: int = 5) -> list[NightRun]:
        """The last runs, the latest first."""
        with self._record.read() as db:
            return journal.night_runs(db, limit)

    def pending(self) -> list[JournalEntry]:
        """What waits for the owner's answer, and could still be carried out."""
        with self._record.read() as db:
            judge = _judge(self._memory, db)
            waiting = journal.entries(db, proposals.c.status == "waiting", ~items.c.replaced)
            return [
                each
                for each in waiting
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
                judge = _judge(self._memory, db)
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
                count = await _consolidate(self._memory, model)
                done += reversed(await asyncio.to_thread(self.runs, count))
        if done:
            await asyncio.to_thread(self._context.jobs.request, PORTRAITS_JOB)
        return done

    def _prepare(self) -> None:
        with self._record.write() as db:
            # A run that died before its second probe is not known to be sound.
            died = select(nights.c.run_id).where(nights.c.status == "probing")
            for run_id in db.scalars(died).all():
                journal.roll_back(db, run_id, "interrupted")
            unconsolidated.defer_backlog(db)

    def _has_news(self) -> bool:
        with self._record.read() as db:
            return unconsolidated.oldest(db) is not None
