"""Whether memory is behind, and why; and the texts that were set aside."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, tzinfo

from sqlalchemy import ColumnElement, Connection, false, func, select, true

from ..config.errors import InputError
from ..config.settings import Settings
from ..config.wording import counted
from ..record.database import Record
from ..record.jobs import Job, JobQueue
from ..record.schema import items, threads
from ..record.spending.budget import Budget
from .background_model import has_background_model
from .batches.skipping import TextRange
from .batches.tables import set_aside, unmined
from .facts import backlog
from .facts.backlog import EXTRACT_JOB, NIGHT_JOB, Estimate, estimate
from .observations.writers import OBSERVE_JOB

_EXCERPT_CHARS = 80
_WORK = {
    "extract": "learning facts",
    "backlog": "learning facts from the backlog",
    "observe": "writing the log",
    "rebuild": "filling gaps in the log",
    "reflect": "condensing the log",
    "slice": "finding topics",
    "episode": "drafting episodes",
    "commitments": "following commitments",
    "portraits": "writing portraits",
    "judge": "matching names",
    "consolidate": "consolidation",
    "propose_skill": "drafting skills",
}
_CAUSES = {
    "refused": "the provider refused it",
    "unusable": "the model's answer was of no use",
    "error": "the server failed on it each time",
}
_ASIDE = (set_aside.c.state == "aside", items.c.text.is_not(None), ~items.c.replaced)


@dataclass(frozen=True)
class SetAside:
    """A text that one kind of background work has passed over. Recall still finds it."""

    id: str
    kind: str
    thread: str | None
    excerpt: str
    work: str
    reason: str
    time: datetime


@dataclass(frozen=True)
class Delay:
    """Why some background work is not moving."""

    work: list[str]
    reason: str
    next_try: datetime | None
    """None if it waits for the next turn."""
    is_fault: bool
    """Whether it has failed too often to be a passing trouble."""
    waits_for_budget: bool

    def __str__(self) -> str:
        when = f"at {self.next_try:%H:%M}" if self.next_try else "after your next message"
        work = ", ".join(self.work).capitalize()
        return f"{work}: {self.reason.rstrip('.')}. It is tried again {when}."


@dataclass(frozen=True)
class MemoryStatus:
    talk: int
    """Recent messages that are not mined for facts yet."""
    backlog: Estimate
    """The imported, very long or older texts that are not mined yet."""
    withheld: int
    """Imported texts that no background work reads without the owner's consent."""
    delays: list[Delay]
    set_aside: list[SetAside]

    @property
    def is_behind(self) -> bool:
        return bool(self.backlog.texts or self.delays)

    @property
    def what_waits(self) -> str:
        lines = []
        if self.talk:
            lines.append(f"Not read for facts yet: {counted(self.talk, 'recent message')}.")
        if self.backlog.texts:
            texts = counted(self.backlog.texts, "imported, long or older text")
            lines.append(f"The backlog of {texts} is read newest first, and takes {self.backlog}.")
        return " ".join(lines)

    def __str__(self) -> str:
        if not self.is_behind:
            return "Memory is up to date."
        parts = ["Memory is behind.", self.what_waits, *map(str, self.delays)]
        return " ".join(filter(None, parts))


def status_of(record: Record, settings: Settings, budget: Budget) -> MemoryStatus:
    delays, zone = _delays(JobQueue(record).all(), settings.zone), settings.zone
    is_mined = true() if settings.memory.facts and has_background_model(settings) else false()
    with record.read() as db:
        talk = _count(db, is_mined, *backlog.in_talk())
        old = estimate(db, settings, budget, is_mined, *backlog.in_backlog())
        return MemoryStatus(talk, old, _count(db, ~unmined.c.permitted), delays, _listed(db, zone))


def release(db: Connection, item_ids: Collection[int] | None) -> list[tuple[str, int | None]]:
    """Have these texts, or else all, read again. Returns their readers and threads."""
    query = select(set_aside, items.c.thread_id).join(items).where(*_ASIDE)
    rows = [row for row in db.execute(query) if item_ids is None or row.item_id in item_ids]
    if unknown := set(item_ids or ()).difference(row.item_id for row in rows):
        raise InputError(f"#{min(unknown)} is not set aside.")
    for row in rows:
        own = (set_aside.c.item_id == row.item_id, set_aside.c.reader == row.reader)
        if row.reader in (OBSERVE_JOB, NIGHT_JOB):  # They have moved past it for good.
            db.execute(set_aside.update().where(*own).values(state="again", failures=0))
        else:
            db.execute(set_aside.delete().where(*own))
        if row.reader == EXTRACT_JOB:
            backlog.add_again(db, row.item_id, TextRange(row.start, row.stop))
    return [(row.reader, row.thread_id) for row in rows]


def _count(db: Connection, *which: ColumnElement[bool]) -> int:
    return db.execute(select(func.count()).select_from(unmined).where(*which)).scalar_one()


def _delays(jobs: list[Job], zone: tzinfo) -> list[Delay]:
    by_reason: dict[str, list[Job]] = {}
    for job in jobs:
        if job.error and is_memory_work(job):
            by_reason.setdefault(job.error, []).append(job)
    delays = []
    for reason, held in by_reason.items():
        soonest = min((job.due for job in held if not job.parked), default=None)
        delays.append(
            Delay(
                [*dict.fromkeys(_WORK[job.kind] for job in held)],
                reason,
                datetime.fromtimestamp(soonest, zone) if soonest else None,
                any(job.keeps_failing for job in held),
                held[0].waits_for == "budget",
            )
        )
    return delays


def _listed(db: Connection, zone: tzinfo) -> list[SetAside]:
    excerpt = func.substr(items.c.text, set_aside.c.start + 1, _EXCERPT_CHARS).label("excerpt")
    query = (
        select(set_aside, items.c.kind, threads.c.name, excerpt)
        .select_from(set_aside.join(items).outerjoin(threads, threads.c.id == items.c.thread_id))
        .where(*_ASIDE)
        .order_by(set_aside.c.item_id.desc(), set_aside.c.start, set_aside.c.reader)
    )
    return [
        SetAside(
            str(row.item_id),
            row.kind,
            row.name,
            ("…" if row.start else "") + " ".join(row.excerpt.split()),
            _WORK[row.reader],
            _CAUSES[row.cause],
            row.time.astimezone(zone),
        )
        for row in db.execute(query)
    ]


def is_memory_work(job: Job) -> bool:
    return job.kind in _WORK
