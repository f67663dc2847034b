"""The durable job queue. A job's payload holds ids, never text."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from sqlalchemy import false, select

from .database import Record, upsert
from .schema import jobs

Obstacle = Literal["model", "budget"]

MAX_ATTEMPTS = 6
FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 3600
_LONGEST_OUTAGE_RETRY_SECONDS = 900


def _on_repeat(new: Any, *, puts_off: bool) -> Any:
    again = {"requests": jobs.c.requests + 1, "parked": False}
    return new.values(requests=1, attempts=0, parked=False).on_conflict_do_update(
        index_elements=[jobs.c.key], set_={**again, "due": new.excluded.due} if puts_off else again
    )


_REQUEST = upsert(jobs, partial(_on_repeat, puts_off=False))
_PUT_OFF = upsert(jobs, partial(_on_repeat, puts_off=True))


class NotNow(Exception):
    """Raised by a job that cannot run yet, through no fault of its own."""

    def __init__(self, reason: str, until: float | None = None) -> None:
        super().__init__(reason)
        self.until = until
        """When to look again; None to wait until the job is next requested."""


@dataclass(frozen=True)
class Job:
    key: str
    kind: str
    payload: dict[str, int]
    due: float
    requests: int
    attempts: int
    parked: bool
    """It rests until it is requested again, so that a silent owner causes no model calls."""
    error: str | None
    waits_for: Obstacle | None = None

    @property
    def keeps_failing(self) -> bool:
        return self.attempts >= MAX_ATTEMPTS


class JobQueue:
    def __init__(self, record: Record) -> None:
        self._record = record

    def enqueue(self, kind: str, *, delay: float | None = None, **payload: int) -> None:
        """Request a job. Equal requests are one job; each `delay` puts it off anew."""
        key = " ".join([kind, *(f"{name}={value}" for name, value in sorted(payload.items()))])
        job = {"key": key, "kind": kind, "payload": payload, "due": time.time() + (delay or 0)}
        with self._record.write(durable=False) as db:
            db.execute((_PUT_OFF if delay else _REQUEST)(db), job)

    def all(self) -> list[Job]:
        with self._record.read() as db:
            return [Job(*row) for row in db.execute(select(jobs).order_by(jobs.c.due))]

    def due(self, key: str | None = None) -> list[Job]:
        query = select(jobs).where(jobs.c.due <= time.time(), ~jobs.c.parked).order_by(jobs.c.due)
        with self._record.read() as db:
            return [
                Job(*row) for row in db.execute(query.where(jobs.c.key == key) if key else query)
            ]

    def finish(self, job: Job) -> None:
        with self._record.write(durable=False) as db:
            db.execute(jobs.delete().where(jobs.c.key == job.key, jobs.c.requests == job.requests))
            sound = {"attempts": 0, "error": None, "waits_for": None}
            db.execute(jobs.update().where(jobs.c.key == job.key).values(sound))

    def fail(self, job: Job, error: str) -> None:
        """Retry later. Each try is paid for, so after a few it rests until the owner is back."""
        attempts, due = job.attempts + 1, time.time() + min(_backoff(job), _LONGEST_RETRY_SECONDS)
        parked = attempts >= MAX_ATTEMPTS
        self._update(job, due=due, attempts=attempts, parked=parked, error=error, waits_for=None)

    def wait_for_model(self, job: Job, error: str, at_least: float = 0) -> None:
        """Retry later, and never give up: a request that gets no answer costs nothing."""
        due = time.time() + max(min(_backoff(job), _LONGEST_OUTAGE_RETRY_SECONDS), at_least)
        self._update(job, due=due, attempts=job.attempts + 1, error=error, waits_for="model")

    def put_off(self, job: Job, why: NotNow, waits_for: Obstacle | None = None) -> None:
        rest = {"due": why.until or job.due, "parked": why.until is None, "attempts": 0}
        self._update(job, **rest, error=str(why), waits_for=waits_for)

    def resume(self, obstacle: Obstacle) -> None:
        """Make due what waited for this. With the model, jobs that had given up try again too."""
        waiting = jobs.c.waits_for == obstacle
        resting = jobs.c.parked & (jobs.c.attempts > 0) if obstacle == "model" else false()
        with self._record.read() as db:
            if db.scalar(select(jobs.c.key).where(waiting | resting).limit(1)) is None:
                return
        with self._record.write(durable=False) as db:
            db.execute(jobs.update().where(waiting).values(due=time.time()))
            db.execute(jobs.update().where(resting).values(parked=False))

    def retry_now(self) -> None:
        """Make every job that failed or was put off due at once."""
        with self._record.write(durable=False) as db:
            stuck = jobs.update().where(jobs.c.error.is_not(None))
            db.execute(stuck.values(due=time.time(), parked=False))

    def _update(self, job: Job, **values: object) -> None:
        with self._record.write(durable=False) as db:
            db.execute(jobs.update().where(jobs.c.key == job.key).values(**values))


def _backoff(job: Job) -> float:
    return FIRST_RETRY_SECONDS * 4 ** min(job.attempts, 10)
