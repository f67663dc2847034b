"""Every proposal, with what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, select

from ...config.errors import InputError
from ...memory.facts import history
from ...memory.facts.facts import revert
from ...memory.secrets import holds_secret
from ...record.items import derived_from, least_trusted, load_items
from ...record.schema import items, revisions, runs
from ...record.storing import Draft, store
from .changes import Action, Judge, MemoryChange, Verdict
from .profile import LineDetail, cites
from .tables import nights, proposals

Status = Literal["applied", "waiting", "rejected", "mended", "declined", "undone", "rolled back"]
RunStatus = Literal["probing", "kept", "rolled back", "interrupted"]

_ENTRIES = (
    select(
        proposals, items.c.text, items.c.time, items.c.tainted, items.c.detail, revisions.c.undone
    )
    .join(items, items.c.id == proposals.c.item_id)
    .outerjoin(revisions, revisions.c.id == proposals.c.last_revision)
    .where(items.c.text.is_not(None))
    .order_by(proposals.c.item_id)
)
_SUMMARIES = {
    "merge": "Merge {first} into {last}",
    "supersede": "End {first}, since {last}",
    "retire": "Retire {first}",
    "promote": "Put {all} in the profile",
    "skill": "Keep a skill drawn from {all}",
}
_QUOTED_CHARS = 200


@dataclass(frozen=True)
class JournalEntry:
    """One proposal, and what became of it."""

    id: int
    run: str
    time: datetime
    action: Action | Literal["skill"]
    status: Status
    reason: str
    summary: str
    words: str
    """The evidence, the line or the SKILL.md. If it was rejected, the objection follows."""
    about: list[int]
    line_id: int | None = field(repr=False)
    cites: Sequence[Sequence[int]] = field(repr=False)
    is_tainted: bool = field(repr=False)
    is_owners: bool = field(repr=False)
    """Whether the first fact that it is about is on the owner's word."""

    @property
    def change(self) -> MemoryChange:
        assert self.action != "skill"
        return MemoryChange(
            self.action, self.about, self.words, self.line_id, self.is_tainted, self.cites
        )

    @property
    def discreet_summary(self) -> str:
        """The summary, or only the ids if it would give a secret away."""
        return f"A change to {cites(self.about)}" if holds_secret(self.summary) else self.summary


@dataclass(frozen=True)
class NightRun:
    """One run of consolidation, with how recall fared before and after it."""

    id: str
    time: datetime
    status: RunStatus
    probes: int
    found_before: int
    found_after: int
    entries: list[JournalEntry]

    @property
    def outcome(self) -> str:
        found = f"recall answered {self.found_before} of {self.probes} probes before"
        was_probed = self.probes and self.status in ("kept", "rolled back")
        return f"{self.status}; {found} and {self.found_after} after" if was_probed else self.status


def add(
    db: Connection, run_id: int, action: str, about: Sequence[int], words: str, **columns: object
) -> int:
    """Journal a proposal. It is derived from its subjects and their sources, to go with them."""
    return _insert(db, run_id, action, about, _draft(db, words, about), **columns)


def add_change(
    db: Connection,
    run_id: int,
    change: MemoryChange,
    verdict: Verdict,
    words: str,
    behind: Sequence[int],
) -> int:
    """Journal a change to memory. `behind` are further facts that its words may come from."""
    draft = _draft(db, words, [*change.facts, *behind])
    draft.detail, draft.tainted = LineDetail(cites=change.cites), change.tainted
    columns = {"status": verdict.outcome, "reason": verdict.reason, "line_id": change.line_id}
    return _insert(db, run_id, change.action, change.facts, draft, **columns)


def _draft(db: Connection, words: str, about: Sequence[int]) -> Draft:
    behind = [key for ids in derived_from(db, about).values() for key in ids] if words else []
    origin = least_trusted(["agent", *(each.origin for each in load_items(db, about).values())])
    return Draft("proposal", words, origin, derived_from=[*about, *behind])


def _insert(
    db: Connection, run_id: int, action: str, about: Sequence[int], draft: Draft, **columns: object
) -> int:
    (item_id,) = store(db, [draft])
    row = {"item_id": item_id, "run_id": run_id, "action": action, "about": list(about)}
    db.execute(proposals.insert(), {**row, **columns})
    return item_id


def carry_out(
    db: Connection, judge: Judge, run_id: int, entry_id: int, change: MemoryChange
) -> None:
    first = history.last_revision(db) + 1
    judge.apply(run_id, change)
    last = history.last_revision(db)
    update(db, entry_id, status="applied", first_revision=first, last_revision=last)


def update(db: Connection, entry_id: int, **values: object) -> None:
    db.execute(proposals.update().where(proposals.c.item_id == entry_id).values(**values))


def entries(db: Connection, *which: ColumnElement[bool]) -> list[JournalEntry]:
    rows = db.execute(_ENTRIES.where(*which)).all()
    named = load_items(db, {key for row in rows for key in row.about})
    found = []
    for row in rows:
        quoted = [f"#{key} “{_shortened(named[key].text or '')}”" for key in row.about] or ["?"]
        summary = _SUMMARIES[row.action].format(
            first=quoted[0], last=quoted[-1], all=", ".join(quoted)
        )
        status = "undone" if row.status == "applied" and row.undone else row.status
        head = (row.item_id, f"run{row.run_id}", row.time, row.action)
        found.append(
            JournalEntry(
                *(*head, status, row.reason, summary, row.text, row.about, row.line_id),
                cites=LineDetail.of(row.detail).cites,
                is_tainted=row.tainted is not False,
                is_owners=any(named[key].origin == "owner" for key in row.about[:1]),
            )
        )
    return found


def entry(db: Connection, entry_id: int) -> JournalEntry:
    if found := entries(db, proposals.c.item_id == entry_id):
        return found[0]
    raise InputError(f"There is no proposal {entry_id}. See `everthread night`.")


def undo(db: Connection, entry_id: int) -> None:
    found = entry(db, entry_id)
    if found.action == "skill":
        raise InputError("A skill is removed with `everthread skills remove`.")
    if found.status != "applied":
        raise InputError(f"Proposal {entry_id} is {found.status}, so there is nothing to undo.")
    span = select(proposals.c.first_revision, proposals.c.last_revision)
    first, last = db.execute(span.where(proposals.c.item_id == entry_id)).one()
    revert(db, revisions.c.id.between(first, last))


def night_runs(db: Connection, limit: int, *which: ColumnElement[bool]) -> list[NightRun]:
    """The runs that meet the conditions, the latest first."""
    latest = select(nights, runs.c.time).join(runs).where(*which).order_by(nights.c.run_id.desc())
    return [
        NightRun(
            f"run{row.run_id}",
            row.time,
            row.status,
            row.probes,
            row.found_before,
            row.found_after,
            entries(db, proposals.c.run_id == row.run_id),
        )
        for row in db.execute(latest.limit(limit)).all()
    ]


def roll_back(db: Connection, run_id: int) -> None:
    """Take back all of a run that was interrupted."""
    revert(db, revisions.c.run_id == run_id)
    live = proposals.c.status.in_(["applied", "waiting"])
    of_run = proposals.update().where(proposals.c.run_id == run_id, live)
    db.execute(of_run.values(status="rolled back"))
    db.execute(nights.update().where(nights.c.run_id == run_id).values(status="interrupted"))


def _shortened(text: str) -> str:
    return " ".join(text[:_QUOTED_CHARS].split()) + ("…" if len(text) > _QUOTED_CHARS else "")
