"""The durable job queue. A job's payload holds ids, never text."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from sqlalchemy import select

from .record.database import Record, upsert
from .record.schema import jobs

Obstacle = Literal["model", "budget"]

MAX_ATTEMPTS = 6
FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 3600


def _requesting(new: Any, *, puts_off: bool) -> Any:
    again = {"requests": jobs.c.requests + 1, "parked": False}
    return new.values(requests=1, attempts=0, parked=False).on_conflict_do_update(
        index_elements=[jobs.c.key], set_={**again, "due": new.excluded.due} if puts_off else again
    )


_REQUEST = upsert(jobs, partial(_requesting, puts_off=False))
_PUT_OFF = upsert(jobs, partial(_requesting, puts_off=True))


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
            db.execute(jobs.update().where(jobs.c.key == job.key).values(attempts=0, error=None))

    def fail(self, job: Job, error: str) -> None:
        wait = min(FIRST_RETRY_SECONDS * 4 ** min(job.attempts, 10), _LONGEST_RETRY_SECONDS)
        attempts = job.attempts + 1
        self._update(
            job,
            due=time.time() + wait,
            attempts=attempts,
            parked=attempts >= MAX_ATTEMPTS,
            error=error,
        )

    def put_off(self, job: Job, why: NotNow) -> None:
        self._update(job, due=why.until or job.due, parked=why.until is None, error=str(why))

    def retry_now(self) -> None:
        """Make every job that failed or was put off due at once."""
        with self._record.write(durable=False) as db:
            stuck = jobs.update().where(jobs.c.error.is_not(None))
            db.execute(stuck.values(due=time.time(), parked=False))

    def _update(self, job: Job, **values: object) -> None:
        with self._record.write(durable=False) as db:
            db.execute(jobs.update().where(jobs.c.key == job.key).values(**values))
