"""One run: gather, propose, probe, decide, probe again, and keep or roll back."""

import asyncio
from functools import partial

from sqlalchemy import Connection, select

from ...memory.background_model import BackgroundModel
from ...memory.batches.reader import Batch, Reader
from ...memory.facts import history, unconsolidated
from ...memory.facts.unconsolidated import NIGHT_JOB
from ...memory.memory import Memory
from ...record.items import load_items
from . import journal, probes, profile, proposing
from .changes import Change, Judge, Verdict
from .proposing import Material
from .tables import nights, proposals

MOST_ENDINGS = 10
MOST_QUESTIONS = 3


async def consolidate(memory: Memory, model: BackgroundModel) -> int:
    """Read the next page. Returns how many runs that took: one, unless it had to be halved.

    The caller sees to it that only one goes on at a time.
    """

    def next_page() -> unconsolidated.Page:
        with memory.record.read() as db:
            return unconsolidated.next_page(db, model.reading_tokens // 4)

    async def read(batch: Batch) -> tuple[Material, list[Change]]:
        material = await asyncio.to_thread(proposing.gather, memory, batch, model.reading_tokens)
        return material, await proposing.propose(model, material)

    page = await asyncio.to_thread(next_page)
    if not page.facts:  # They have all ended since, and the profile may have to follow.
        await asyncio.to_thread(_try_out, memory, *await read(Batch([])), page.through)
        return 1
    sample = partial(proposing.propose, model, proposing.SAMPLE)
    runs = 0
    async for part, proposed in Reader(NIGHT_JOB, memory.record, read, sample).in_parts(page.facts):
        await asyncio.to_thread(_try_out, memory, *proposed, page.through_part(part))
        runs += 1
    return runs


def recover(memory: Memory) -> None:
    """Roll back each run that died before its second probe, and so is not known to be sound."""
    with memory.record.write() as db:
        for run_id in db.scalars(select(nights.c.run_id).where(nights.c.status == "probing")).all():
            journal.roll_back(db, run_id, "interrupted")


def judge_of(memory: Memory, db: Connection) -> Judge:
    return Judge(db, memory.zone, memory.settings.night.profile_tokens)


def _try_out(memory: Memory, material: Material, changes: list[Change], through: int) -> None:
    # Facts first, so that no line is written from one that is about to end.
    changes = sorted(changes, key=lambda change: change.action == "promote")
    with memory.record.read() as db:
        judge = judge_of(memory, db)
        endings = [
            each
            for each in changes
            if each.action != "promote" and judge.decide(each).outcome != "rejected"
        ]
        asked = set(probes.probes_for(db, endings, material.facts))
    before = probes.answered(memory.search, asked, {})
    with memory.record.write() as db:
        run_id = history.begin_run(db, "night")
        counts = {"probes": len(asked), "found_before": len(before), "found_after": 0}
        row = {"run_id": run_id, "read_through": through, "status": "probing"}
        db.execute(nights.insert(), row | counts)
        ended = _decide(db, judge_of(memory, db), run_id, changes, material)
    heirs = {each.facts[0]: each.facts[1] for each in ended if each.action != "retire"}
    after = probes.answered(memory.search, asked, heirs) if ended else before
    with memory.record.write() as db:
        own = nights.update().where(nights.c.run_id == run_id)
        db.execute(own.values(status="kept", found_after=len(after)))
        if not before <= after:
            journal.roll_back(db, run_id, "rolled back")


def _decide(
    db: Connection, judge: Judge, run_id: int, changes: list[Change], material: Material
) -> list[Change]:
    """Journal each change, and apply those that pass. Returns those that ended a fact."""
    ended: list[Change] = []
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


def _was_decided(db: Connection, change: Change) -> bool:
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
