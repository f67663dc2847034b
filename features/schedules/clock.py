"""Notices that the clock has gone back, and takes back the times that it left in the future.

One run with the clock a year ahead would otherwise put every timer off for a year.
"""

from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from sqlalchemy import Connection, Float

from ...config.paths import Home
from ...record.database import Record, get_property, set_property
from ...record.schema import metadata
from .timetable import Timetable

_SLACK = timedelta(minutes=10)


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
    columns = (column for table in metadata.tables.values() for column in table.columns)
    for column in (each for each in columns if "ahead" in each.info):
        present, limit = now, now + max(column.info["ahead"], _SLACK)
        if isinstance(column.type, Float):
            present, limit = present.timestamp(), limit.timestamp()
        db.execute(column.table.update().where(column > limit).values({column.name: present}))
    if float(get_property(db, "thought_at") or 0) > now.timestamp():
        set_property(db, "thought_at", str(now.timestamp()))
