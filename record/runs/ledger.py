"""Which runs there are, and how far each has got."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Text, bindparam, cast, literal, select

from ...config.errors import InputError
from ..items import Item, reachable
from ..leases import is_running
from ..schema import leases, old_branches, threads
from .run import ACTIVE, Run, Status, Terms
from .tables import approvals, calls, turn_runs

_MOST_ACTIVE = 10_000
_DEFAULTS = asdict(Terms())
_RUNS = select(turn_runs, threads.c.name, threads.c.audience).join(threads)
_BY_ID = _RUNS.where(turn_runs.c.id == bindparam("id"))
_UPDATE = turn_runs.update().where(turn_runs.c.id == bindparam("run"))
_CHILD_THREADS = select(turn_runs.c.thread_id).where(turn_runs.c.parent_id > 0).distinct()
_HELD = select(leases.c.name).where(
    leases.c.name == literal("thread ") + cast(turn_runs.c.thread_id, Text),
    is_running(leases.c.until),
)
# A retry is not over until the branch that it was to replace is replaced, or is back.
_RETRIES = select(old_branches.c.run_id).where(old_branches.c.run_id > 0)
_UNFINISHED = select(turn_runs.c.id).where(turn_runs.c.status == "running").union(_RETRIES)
_DUE = select(turn_runs.c.id).where(
    turn_runs.c.status == "waiting", turn_runs.c.wake <= bindparam("now")
)
_UNATTENDED = select(turn_runs.c.id).where(
    turn_runs.c.id.in_(_DUE.union(*_UNFINISHED.selects)), ~_HELD.exists()
)
_UNFINISHED_IN = _RUNS.where(
    turn_runs.c.id.in_(_UNFINISHED), turn_runs.c.thread_id == bindparam("thread")
).order_by(turn_runs.c.id)


def begin(
    db: Connection, message: Item, terms: Terms, parent_id: int | None, status: Status
) -> Run:
    row = {"id": message.id, "thread_id": message.thread_id, "parent_id": parent_id}
    row |= {"status": status, "terms": stored(terms), "restarts": 0}
    db.execute(turn_runs.insert(), {**row, "started": datetime.now(UTC)})
    return get(db, message.id)


def stored(terms: Terms) -> dict[str, Any]:
    return {name: value for name, value in asdict(terms).items() if value != _DEFAULTS[name]}


def find(db: Connection, run_id: int) -> Run | None:
    row = db.execute(_BY_ID, {"id": run_id}).first()
    return _run(row) if row else None


def get(db: Connection, run_id: int) -> Run:
    if run := find(db, run_id):
        return run
    raise InputError(f"There is no run {run_id}. See `everthread runs`.")


def newest(db: Connection, limit: int, *, active: bool = False) -> list[Run]:
    query = _RUNS.where(threads.c.name.is_not(None)).order_by(turn_runs.c.id.desc()).limit(limit)
    query = query.where(turn_runs.c.status.in_(ACTIVE)) if active else query
    return [_run(row) for row in db.execute(query)]


def all_active(db: Connection) -> list[Run]:
    return newest(db, _MOST_ACTIVE, active=True)


def lineage(db: Connection, run: Run) -> list[Run]:
    """The run, then each one that started the one before."""
    return [run, *(lineage(db, get(db, run.parent_id)) if run.parent_id else ())]


def unfinished_in(db: Connection, thread_id: int) -> list[Run]:
    """The runs that hold the thread, or did until they were cut off."""
    return [_run(row) for row in db.execute(_UNFINISHED_IN, {"thread": thread_id})]


def update(db: Connection, run_id: int, **values: Any) -> None:
    db.execute(_UPDATE, {"run": run_id, **values})


def count_restart(db: Connection, run_id: int) -> int:
    counted = _UPDATE.values(restarts=turn_runs.c.restarts + 1).returning(turn_runs.c.restarts)
    return db.execute(counted, {"run": run_id}).scalar_one()


def abandon(db: Connection, run_id: int, status: Status) -> None:
    """End a run that is still active, without a reply."""
    db.execute(_UPDATE.where(turn_runs.c.status.in_(ACTIVE)), {"run": run_id, "status": status})
    unanswered = (approvals.c.run_id == run_id, approvals.c.status == "pending")
    db.execute(approvals.update().where(*unanswered).values(status="expired"))
    cut_off = (calls.c.run_id == run_id, calls.c.state == "started", calls.c.risk != "read")
    db.execute(calls.update().where(*cut_off).values(state="in_doubt"))


def cancel_all(db: Connection) -> None:
    for run in all_active(db):
        abandon(db, run.id, "cancelled")


def with_descendants(db: Connection, run_id: int) -> set[int]:
    return reachable(db, [run_id], select(turn_runs.c.id), turn_runs.c.parent_id)


def child_threads(db: Connection) -> set[int]:
    return set(db.scalars(_CHILD_THREADS))


def unattended(db: Connection) -> Sequence[int]:
    """Runs whose process died, that were left for a worker, or whose wait is over."""
    return db.scalars(_UNATTENDED, {"now": time.time()}).all()


def _run(row: Any) -> Run:
    return Run(
        row.id,
        row.thread_id,
        row.name or "",
        row.audience,
        Terms(**row.terms),
        row.status,
        row.started,
        row.parent_id,
        row.reply_id,
        row.wake,
    )
