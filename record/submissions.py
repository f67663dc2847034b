"""Submissions: messages from their arrival until their turn begins.

One that has joined its thread leaves a receipt with no text, by which its sender finds the turn.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Select, bindparam, select

from ..config.errors import Stopped
from . import leases
from .schema import items, submission_files, submissions, threads

_KEPT_RECEIPTS = 1_000

_WAITS = submissions.c.message_id.is_(None)
_ROWS = (
    select(
        *submissions.c["id", "thread_id", "key", "received", "message_id"],
        threads.c.name,
        leases.is_running(submissions.c.reserved_until),
    )
    .join(threads)
    .order_by(submissions.c.id)
)
_BY_ID = _ROWS.where(submissions.c.id == bindparam("id"))
_BEFORE = (
    _ROWS.where(_WAITS, submissions.c.thread_id == bindparam("thread"))
    .where(submissions.c.id < bindparam("id"))
    .order_by(None)
    .order_by(submissions.c.id.desc())
    .limit(1)
)
_BODY = select(submissions.c.body).where(submissions.c.id == bindparam("id"))
_FILES = select(submission_files.c.data).where(submission_files.c.submission_id == bindparam("id"))
_UPDATE = submissions.update().where(submissions.c.id == bindparam("submission"), _WAITS)
_DROP_FILES = submission_files.delete().where(submission_files.c.submission_id == bindparam("id"))
_DROP_RECEIPTS = submissions.delete().where(submissions.c.id < bindparam("id"), ~_WAITS)


@dataclass(frozen=True)
class SubmissionRow:
    id: int
    thread_id: int
    key: bytes | None
    received: datetime
    message_id: int | None
    """None while it waits."""
    thread: str | None
    """None if the thread has been deleted."""
    is_reserved: bool
    """Whether the process that received it is still there to answer it."""


def add(
    db: Connection, thread_id: int, key: bytes | None, body: dict[str, Any], files: Sequence[bytes]
) -> SubmissionRow:
    row = {"thread_id": thread_id, "key": key, "body": body, "received": datetime.now(UTC)}
    row["reserved_until"] = time.time() + leases.LEASE_SECONDS
    new = db.execute(submissions.insert().returning(submissions.c.id), row).scalar_one()
    for number, data in enumerate(files):
        file = {"submission_id": new, "number": number, "data": data}
        db.execute(submission_files.insert(), file)
    db.execute(_DROP_RECEIPTS, {"id": new - _KEPT_RECEIPTS})
    return _select(db, _BY_ID, id=new)[0]


def find(db: Connection, submission_id: int) -> SubmissionRow | None:
    """The submission, or None if it was withdrawn or refused."""
    return next(iter(_select(db, _BY_ID, id=submission_id)), None)


def just_before(db: Connection, row: SubmissionRow) -> SubmissionRow | None:
    """The one that waits ahead of it in its thread."""
    return next(iter(_select(db, _BEFORE, id=row.id, thread=row.thread_id)), None)


def waiting(db: Connection) -> list[SubmissionRow]:
    """Those whose turn has not begun, in the order of their arrival."""
    return _select(db, _ROWS.where(_WAITS))


def without_repeats(db: Connection, rows: Sequence[SubmissionRow]) -> list[SubmissionRow]:
    """Leave out those that come under the key of an earlier message."""
    keys = [row.key for row in rows if row.key]
    seen = set(db.scalars(select(items.c.import_key).where(items.c.import_key.in_(keys))))
    new = []
    for row in rows:
        if not row.key or row.key not in seen:
            new.append(row)
            seen.add(row.key)
    return new


def body_of(db: Connection, submission_id: int) -> dict[str, Any]:
    if not (body := db.scalar(_BODY, {"id": submission_id})):
        raise Stopped
    return body


def files_of(db: Connection, submission_id: int) -> Sequence[bytes]:
    return db.scalars(_FILES.order_by(submission_files.c.number), {"id": submission_id}).all()


def reserve(db: Connection, ids: Collection[int], seconds: float) -> None:
    own = submissions.update().where(submissions.c.id.in_(ids), _WAITS)
    db.execute(own.values(reserved_until=time.time() + seconds))


def mark_stored(db: Connection, submission_id: int, message_id: int) -> None:
    """Turn it into a receipt for that message. Raises `Stopped` if it was withdrawn meanwhile."""
    receipt = {"submission": submission_id, "message_id": message_id, "body": None}
    if not db.execute(_UPDATE, receipt).rowcount:
        raise Stopped
    db.execute(_DROP_FILES, {"id": submission_id})


def withdraw(db: Connection, ids: Collection[int]) -> int:
    """Delete those that still wait, and say how many did."""
    db.execute(submission_files.delete().where(submission_files.c.submission_id.in_(ids)))
    return db.execute(submissions.delete().where(submissions.c.id.in_(ids), _WAITS)).rowcount


def _select(db: Connection, query: Select, **values: int) -> list[SubmissionRow]:
    return [SubmissionRow(*row) for row in db.execute(query, {**values, "now": time.time()})]
