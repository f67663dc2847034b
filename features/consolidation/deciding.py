"""One run of consolidation: each proposal is reviewed and decided, and may be mended once."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from ...config.errors import ModelError
from ...memory.background_model import BackgroundModel
from ...memory.facts import history, refusals
from ...record.items import are_unchanged, load_item
from ...record.jobs import NotNow
from ..feature import FeatureContext
from . import journal, probes, profile, proposer, review
from .changes import Judge, MemoryChange, Verdict
from .proposer import Material, Refused
from .review import Opinion
from .tables import nights, proposals

log = logging.getLogger(__name__)

MOST_ENDINGS = 10
MOST_QUESTIONS = 3

# No line is written from a fact that is about to end, and the least urgent questions come last.
_ORDER = ("supersede", "merge", "promote", "retire")
_NOTICE = (
    "While tidying my memory I ended these facts of yours. If I got one wrong, undo it in the "
    "dashboard's Memory, under Me, or with `everthread night undo` and its number."
)


@dataclass(frozen=True)
class Reviewed:
    """What a model proposed on some material, with the second opinion on each change."""

    material: Material
    changes: list[tuple[MemoryChange, Opinion]]


async def reviewed(
    model: BackgroundModel, material: Material, refused: Sequence[Refused] = ()
) -> Reviewed:
    tried = [each.change for each in refused]
    changes: list[MemoryChange] = []
    for change in await proposer.propose(model, material, refused):
        if not any(_is_same(change, each) for each in (*tried, *changes)):
            changes.append(change)
    changes.sort(key=lambda change: _ORDER.index(change.action))
    opinions = await review.opinions(model, material, changes)
    return Reviewed(material, list(zip(changes, opinions, strict=True)))


class OpenRun:
    """A run that is under way. Until it is closed, it counts as interrupted."""

    def __init__(self, context: FeatureContext, judge: Callable[[Connection], Judge]) -> None:
        self._context, self._memory, self._judge = context, context.memory, judge
        self._id = self._endings = self._questions = 0
        self._refused: list[Refused] = []

    async def decide(self, model: BackgroundModel, found: Sequence[Reviewed], through: int) -> None:
        await asyncio.to_thread(self._open, through)
        for each in found:
            if refused := await asyncio.to_thread(self._try_out, each):
                await self._mend(model, each.material, refused)
        await asyncio.to_thread(self._close)

    async def _mend(self, model: BackgroundModel, shown: Material, refused: list[Refused]) -> None:
        material = await asyncio.to_thread(proposer.for_mending, self._memory, shown, refused)
        try:
            mended = await reviewed(model, material, refused)
        except (ModelError, NotNow) as error:
            log.warning("What the night refused stays refused (%s).", type(error).__name__)
            return
        await asyncio.to_thread(self._try_out, mended, refused)

    def _open(self, through: int) -> None:
        with self._memory.record.write() as db:
            self._id = history.begin_run(db, "night")
            row = {"run_id": self._id, "read_through": through, "status": "probing"}
            db.execute(nights.insert(), row | {"probes": 0, "found_before": 0, "found_after": 0})

    def _try_out(self, found: Reviewed, earlier: Sequence[Refused] = ()) -> list[Refused]:
        """Decide each change, and take back a merge that harms recall. Returns what to mend."""
        record, search = self._memory.record, self._memory.search
        merged = {e.facts[0] for e, _ in found.changes if e.action == "merge" and e.facts}
        with record.read() as db:
            asked = probes.probes_for(db, [e for e in found.material.facts if e.id in merged])
        before = probes.answered(search, asked, {})
        with record.write() as db:
            refused = self._journal(db, found, earlier)
            heirs = profile.current_facts(db, merged)
        after = probes.answered(search, asked, heirs)
        lost = {probe.fact_id for probe in before - after}
        with record.write() as db:
            for entry in reversed(self._applied(db)):
                if entry.action == "merge" and entry.about[0] in lost:
                    journal.undo(db, entry.id)
                    reason = "recall no longer found what the fact said"
                    journal.update(db, entry.id, status="rolled back", reason=reason)
            counted = nights.update().values(
                probes=nights.c.probes + len(asked),
                found_before=nights.c.found_before + len(before),
                found_after=nights.c.found_after + len(after),
            )
            db.execute(counted.where(nights.c.run_id == self._id))
        if not found.material.has_others:
            self._refused += refused
        return refused

    def _journal(
        self, db: Connection, found: Reviewed, earlier: Sequence[Refused]
    ) -> list[Refused]:
        """Journal each change, and apply those that pass."""
        judge, shown, refused = self._judge(db), found.material.facts, []
        # If anything was erased while the model was reading it, its words may be in any proposal.
        is_fresh = are_unchanged(db, [*shown, *found.material.sources.values()])
        for change, opinion in found.changes:
            if not (is_fresh or are_unchanged(db, [e for e in shown if e.id in change.facts])):
                continue
            checked = judge.decide(change)
            verdict = self._within_limits(db, change, opinion.upon(checked))
            objection = opinion.objection if checked.outcome != "rejected" else ""
            words, behind = change.words, []
            if verdict.outcome == "rejected":
                # No check has tied these words to its own facts, so they go with any one shown.
                words = f"{words} ({objection})".strip() if objection else words
                words, behind = (words, [fact.id for fact in shown]) if is_fresh else ("", [])
            entry_id = journal.add_change(db, self._id, change, verdict, words, behind)
            if verdict.outcome == "applied":
                journal.carry_out(db, judge, self._id, entry_id, change)
            elif verdict.outcome == "rejected" and is_fresh and not verdict.is_final:
                refused.append(Refused(change, entry_id, objection or verdict.reason))
            for each in earlier:
                if verdict.outcome != "rejected" and _mends(change, each.change):
                    journal.update(db, each.entry_id, status="mended")
        return refused

    def _within_limits(self, db: Connection, change: MemoryChange, verdict: Verdict) -> Verdict:
        if verdict.outcome == "rejected":
            return verdict
        if _was_decided(db, change):
            reason = "it has been put to you, undone or rolled back before"
            return Verdict("rejected", reason, is_final=True)
        is_over = False
        if verdict.outcome == "waiting":
            self._questions += 1
            is_over = self._questions > MOST_QUESTIONS
        elif change.action != "promote":
            self._endings += 1
            is_over = self._endings > MOST_ENDINGS
        if is_over:
            return Verdict("rejected", "one run may change or ask only so much", is_final=True)
        return verdict

    def _close(self) -> None:
        """Tell the owner which of their facts have ended, since both models may be wrong."""
        with self._memory.record.read() as db:
            ended = [e for e in self._applied(db) if e.action != "promote" and e.is_owners]
        if ended:
            lines = (f"- {entry.id}: {entry.discreet_summary}" for entry in ended)
            about = [key for entry in ended for key in entry.about]
            self._context.say("\n".join([_NOTICE, *lines]), derived_from=about, quiet=True)
        with self._memory.record.write() as db:
            self._list_refused_lines(db)
            db.execute(nights.update().where(nights.c.run_id == self._id).values(status="kept"))

    def _list_refused_lines(self, db: Connection) -> None:
        """Put the lines that stay refused on the owner's one list of what was not remembered."""
        cited = {key for line in profile.standing(db) for key in line.facts}
        changes = {each.entry_id: each.change for each in self._refused}
        lines = (proposals.c.action == "promote", proposals.c.status == "rejected")
        for entry in journal.entries(db, proposals.c.item_id.in_(changes), *lines):
            if not cited.issuperset(entry.about):
                text = changes[entry.id].words.partition(": ")[2]
                reason = f"It was not put in the profile: {entry.reason}."
                refusals.keep(db, refusals.Refusal(text, reason, [load_item(db, entry.id)]))

    def _applied(self, db: Connection) -> list[journal.JournalEntry]:
        return journal.entries(db, proposals.c.run_id == self._id, proposals.c.status == "applied")


def _is_same(one: MemoryChange, other: MemoryChange) -> bool:
    same_line = (one.line_id, one.cites) == (other.line_id, other.cites)
    return same_line and (one.action, one.facts, one.words) == (
        other.action,
        other.facts,
        other.words,
    )


def _mends(change: MemoryChange, refused: MemoryChange) -> bool:
    return change.action == refused.action and not set(change.facts).isdisjoint(refused.facts)


def _was_decided(db: Connection, change: MemoryChange) -> bool:
    """Whether it was put to the owner, or taken back, before. It is then not done again."""
    interrupted = select(nights.c.run_id).where(nights.c.status == "interrupted")
    past = journal.entries(
        db,
        proposals.c.status.not_in(["rejected", "mended"]),
        (proposals.c.status != "rolled back") | (proposals.c.action == "merge"),
        proposals.c.run_id.not_in(interrupted),
        (proposals.c.action == "promote") == (change.action == "promote"),
    )
    if change.action != "promote":
        return any(each.about == change.facts for each in past)
    removed = {key for e in profile.versions(db) if e.state == "removed" for key in e.facts}
    unwanted = [each.about for each in past if each.status in ("undone", "declined", "waiting")]
    unwanted.append([*removed, *profile.current_facts(db, removed).values()])
    added = set(change.facts).difference(*(line.facts for line in profile.standing(db)))
    return any(added.intersection(ids) or set(ids) == set(change.facts) for ids in unwanted)
