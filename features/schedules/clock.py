"""Notices that the clock has gone back, and takes back the times that it left in the future.

One run with the clock a year ahead would otherwise put every timer off for a year.
"""

from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any

from sqlalchemy import Column, Connection, Float

from ...agent.messaging.tables import outbox
from ...config.paths import Home
from ...record.database import Record, get_property, set_property
from ...record.runs.tables import turn_runs
from ...record.schema import jobs, runs, submissions, unmined
from .tables import offers
from .timetable import Timetable

_SLACK = timedelta(minutes=10)
_LONGEST_WAIT = timedelta(days=2)

# Each time that something waits for, with how far ahead of the present it can rightly be.
_TIMERS: tuple[tuple[Column[Any], timedelta], ...] = (
    (jobs.c.due, _LONGEST_WAIT),
    (turn_runs.c.wake, _LONGEST_WAIT),
    (outbox.c.due, _LONGEST_WAIT),
    (offers.c.expires, _LONGEST_WAIT),
    (offers.c.sent, _SLACK),
    (submissions.c.reserved_until, _SLACK),
    (unmined.c.queued, _SLACK),
    (runs.c.time, _SLACK),
)


def check_clock(home: Home, record: Record, zone: tzinfo, now: datetime) -> None:
    """Compare the time with the last one seen, which is kept in a file to spare the record."""
    mark, seen = home.root / "last-seen", None
    with suppress(OSError, ValueError):
        seen = datetime.fromisoformat(mark.read_text(encoding="utf-8"))
    if seen is None or now < seen - _SLACK:
        with record.write() as db:
            _take_back_timers(db, now)
        Timetable(record, zone).take_back(now)
    elif now < seen + _SLACK:
        return
    with suppress(OSError):  # A full disk must not stop a recall.
        mark.write_text(now.isoformat(), encoding="utf-8")


def _take_back_timers(db: Connection, now: datetime) -> None:
    for column, ahead in _TIMERS:
        present, limit = now, now + ahead
        if isinstance(column.type, Float):
            present, limit = present.timestamp(), limit.timestamp()
        db.execute(column.table.update().where(column > limit).values({column.name: present}))
    if float(get_property(db, "thought_at") or 0) > now.timestamp():
        set_property(db, "thought_at", str(now.timestamp()))
