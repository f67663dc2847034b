"""What was talked about and shelved, by day or by week."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal

from sqlalchemy import BigInteger, Connection, func, select, type_coerce

from ....record.schema import items, threads
from ..entries import ShelfEntry
from ..tables import SliceDetail, slices
from .slicer import STANDING

Unit = Literal["day", "week"]

_USUAL_SPAN = {"day": timedelta(days=27), "week": timedelta(weeks=12)}
# Any nearer the ends of the calendar, a time cannot be moved between zones.
_FIRST_DAY, _LAST_DAY = date(2, 1, 1), date(9998, 1, 1)
_MESSAGES = (items.c.kind == "message", *STANDING)
# In every zone, a day begins on a quarter of an hour.
_QUARTER_HOUR = type_coerce(items.c.time, BigInteger) // 900_000_000
_SAID = (
    select(items.c.thread_id, func.min(items.c.time), func.count())
    .where(*_MESSAGES)
    .group_by(items.c.thread_id, _QUARTER_HOUR)
)


@dataclass(frozen=True)
class Slice:
    id: int
    thread: str
    title: str
    summary: str
    keywords: list[str]
    first_message: int
    last_message: int
    started: datetime
    ended: datetime
    closed: bool


@dataclass
class Period:
    start: date
    """A week starts on Monday."""
    messages: int = 0
    topics: list[Slice] = field(default_factory=list)
    episodes: list[ShelfEntry] = field(default_factory=list)


def timeline(
    db: Connection,
    episodes: Sequence[ShelfEntry],
    zone: tzinfo,
    by: Unit,
    since: date | None,
    until: date | None,
    limit: int,
) -> list[Period]:
    """The periods in which anything happened, newest first. By default, the last few."""

    def start_of(day: date) -> date:
        return day - timedelta(days=day.weekday()) if by == "week" else day

    def last_busy_day(until: date) -> date:
        before = items.c.time <= datetime.combine(max(until, _FIRST_DAY), time.max, zone)
        newest = select(items.c.time).where(*_MESSAGES, before).order_by(items.c.time.desc())
        days = [at.astimezone(zone).date() for at in db.scalars(newest.limit(1))]
        return max([_FIRST_DAY, *days, *(each.date for each in episodes if each.date <= until)])

    until = min(until or date.max, _LAST_DAY)
    if since is None and limit:
        since = until + timedelta(days=1)
        for _ in range(limit):
            since = start_of(last_busy_day(max(since, _FIRST_DAY) - timedelta(days=1)))
    elif since is None:
        since = start_of(last_busy_day(until) - _USUAL_SPAN[by])
    since, until = max(since, _FIRST_DAY), max(until, _FIRST_DAY)
    low, high = datetime.combine(since, time.min, zone), datetime.combine(until, time.max, zone)
    talk = Counter[tuple[date, int]]()
    for thread_id, at, count in db.execute(_SAID.where(items.c.time.between(low, high))):
        talk[start_of(at.astimezone(zone).date()), thread_id] += count
    periods: dict[date, Period] = {}
    for (start, _), count in talk.items():
        periods.setdefault(start, Period(start)).messages += count
    for thread_id, topic in _slices(db, low, high, zone):
        first, last = start_of(topic.started.date()), topic.ended.date()
        for start, period in periods.items():
            if first <= start <= last and (start, thread_id) in talk:
                period.topics.append(topic)
    for entry in episodes:
        if since <= entry.date <= until:
            start = start_of(entry.date)
            periods.setdefault(start, Period(start)).episodes.append(entry)
    return [periods[start] for start in sorted(periods, reverse=True)]


def _slices(db: Connection, low: datetime, high: datetime, zone: tzinfo) -> list[tuple[int, Slice]]:
    message = items.alias("message")
    own = select(message.c.id).where(message.c.thread_id == slices.c.thread_id, ~message.c.replaced)
    ends = (
        own.where(message.c.position == slices.c[end]).scalar_subquery().label(f"{end}_id")
        for end in ("first", "last")
    )
    # As a list of ids, or SQLite would start from the times of all items.
    recent = select(slices.c.item_id).where(slices.c.ended >= low).correlate(None)
    rows = db.execute(
        select(*ends, slices, items.c.time, items.c.detail, threads.c.name)
        .join_from(slices, items)
        .join(threads, threads.c.id == slices.c.thread_id)
        .where(*STANDING, items.c.time <= high, items.c.id.in_(recent))
        .order_by(items.c.time, items.c.id)
    )
    return [
        (
            row.thread_id,
            Slice(
                id=row.item_id,
                thread=row.name,
                title=(detail := SliceDetail.of(row.detail)).title,
                summary=detail.summary,
                keywords=list(detail.keywords),
                first_message=row.first_id,
                last_message=row.last_id,
                started=row.time.astimezone(zone),
                ended=row.ended.astimezone(zone),
                closed=row.closed,
            ),
        )
        for row in rows
    ]
