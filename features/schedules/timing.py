"""When a schedule fires. APScheduler's triggers count; a clock change skips and doubles nothing."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING, Self

from ...config.errors import InputError, one_line
from ...memory.importers.times import parse_time

if TYPE_CHECKING:
    from apscheduler.triggers.base import BaseTrigger

SHORTEST_INTERVAL = timedelta(minutes=1)
_TIME_OF_A_BARE_DATE = time(9)
_DAY = timedelta(days=1)
_TICK = timedelta(microseconds=1)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = (
    r"(\d{1,4}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
_CLOCK = re.compile(r"(\d{1,2})(?::(\d\d))? ?([ap]m)?")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NAMED_DAY = re.compile(
    r"(?:on )?\b(today|tomorrow|(?:sun|mon|fri)(?:day)?|tue(?:sday)?|wed(?:nesday)?"
    r"|thu(?:rsday)?|sat(?:urday)?)\b,?"
)


@dataclass(frozen=True)
class Timing:
    start: datetime
    """The first run, or with `cron` the earliest."""
    every: str | None = None
    cron: str | None = None
    local_start: datetime | None = None
    """What the clock was to show at `start`, with no zone. An interval of days counts from it."""

    @classmethod
    def read(cls, at: str, every: str, cron: str, now: datetime, zone: tzinfo) -> Self:
        """Parse what the owner or the model wrote. An empty text is one that is not given."""
        at, every, cron = (" ".join(text.split()) for text in (at, every.lower(), cron.lower()))
        if every and cron:
            raise InputError("Give an interval or a cron line, not both.")
        if not (at or every or cron):
            raise InputError("Say when: a time, an interval or a cron line.")
        step = _span(every) if every else timedelta()
        if every and step < SHORTEST_INTERVAL:
            raise InputError("The shortest interval is one minute.")
        if at:
            first = _moment(at, now, zone)
        else:  # Whole days are counted on the clock, and anything else in seconds.
            first = now.astimezone(UTC if step % _DAY else zone) + step
        # A time that the clock skips survives here, since converting to its own zone does nothing.
        shown = first.astimezone(zone).replace(tzinfo=None)
        timing = cls(first.astimezone(UTC), every or None, cron or None, shown)
        if cron and not timing.after(now, zone):
            raise InputError(f"The cron line {cron!r} names no day that exists.")
        return timing

    @property
    def repeats(self) -> bool:
        return bool(self.every or self.cron)

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """The first run that is later than `moment`."""
        start = self.start.astimezone(zone)
        if self.follows_the_clock and self.local_start:
            start = self.local_start.replace(tzinfo=zone)
        moment = max(moment.astimezone(UTC), start.astimezone(UTC) - _TICK)
        if not self.repeats:
            return self.start if self.start > moment else None
        if not self.follows_the_clock:
            return self._trigger(self.start, zone).get_next_fire_time(None, moment + _TICK)
        # On a clock that never changes, each time of day comes exactly once.
        trigger = self._trigger(start.replace(tzinfo=UTC), UTC)
        # From a little before, as a run in the skipped hour is made up for just after it.
        shown: datetime | None = moment.astimezone(zone).replace(tzinfo=UTC) - timedelta(hours=2)
        while shown := trigger.get_next_fire_time(None, shown + _TICK):
            if (run := shown.replace(tzinfo=zone).astimezone(UTC)) > moment:
                return run
        return None

    def __str__(self) -> str:
        return f"every {self.every}" if self.every else f"cron {self.cron}" if self.cron else "once"

    @property
    def follows_the_clock(self) -> bool:
        """Whether it keeps its time of day, in any season and zone."""
        if self.cron:
            return self.cron.split()[1:2] != ["*"]
        return bool(self.every) and not _span(self.every or "") % _DAY

    def _trigger(self, start: datetime, zone: tzinfo) -> "BaseTrigger":
        from apscheduler.triggers.interval import IntervalTrigger

        if self.cron:
            return _cron_trigger(self.cron, zone)
        seconds = int(_span(self.every or "").total_seconds())
        return IntervalTrigger(seconds=seconds, start_date=start, timezone=zone)


def _cron_trigger(line: str, zone: tzinfo) -> "BaseTrigger":
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        if len(fields := line.split()) != 5:
            raise ValueError("it needs a minute, hour, day, month and weekday")
        minute, hour, day, month, weekday = fields
        days = [{"day": day}, {"day_of_week": _weekday_names(weekday)}]
        # Cron takes either of two restricted day fields; APScheduler would want both.
        choices = [days[0] | days[1]] if "*" in (day[0], weekday[0]) else days
        times = {"minute": minute, "hour": hour, "month": month}
        return OrTrigger([CronTrigger(**times, **each, timezone=zone) for each in choices])
    except ValueError as error:
        raise InputError(
            f"{line[:60]!r} is not a cron line like '30 8 * * mon-fri': {one_line(error, 120)}."
        ) from None


def _weekday_names(field: str) -> str:
    """The weekdays by name, since cron counts from Sunday and APScheduler from Monday."""
    for number, name in enumerate(_WEEKDAYS):
        field = field.replace(name, str(number))
    names: list[str] = []
    for part in field.replace("*", "0-6").split(","):
        if not (match := re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", part)):
            raise ValueError("weekdays are 0 to 7 or mon to sun")
        first, last = int(match[1]), int(match[2] or (7 if match[3] else match[1]))
        numbers = range(first, last + (8 if last < first else 1), int(match[3] or 1))
        names += (_WEEKDAYS[number % 7] for number in numbers)
    return ",".join(names)


def _span(text: str) -> timedelta:
    if not re.fullmatch(f"(?:{_SPAN}){{1,5}}", text):
        raise InputError(f"{text[:60]!r} is not a length of time like 20m, 2h, 1d or 1w.")
    parts = re.findall(_SPAN, text)
    return sum((timedelta(**{_UNITS[unit[0]]: int(count)}) for count, unit in parts), timedelta())


def _moment(text: str, now: datetime, zone: tzinfo) -> datetime:
    if delay := re.fullmatch(r"(?:in |\+)(.+)", text.lower()):
        return now.astimezone(UTC) + _span(delay[1])
    try:
        if coming := _coming(text.lower(), now, zone):
            return coming
        moment = parse_time(text, zone)
    except ValueError as error:
        raise InputError(f"The time: {error}. Or write 18:30, tomorrow 9am or in 2h.") from None
    if moment.time() == time() and not re.search(r":|T\d|^\d{9}|am\b", text, re.IGNORECASE):
        moment = datetime.combine(moment, _TIME_OF_A_BARE_DATE, moment.tzinfo)
    return moment


def _coming(text: str, now: datetime, zone: tzinfo) -> datetime | None:
    """The next such time, if the text is a time of day, a day's name, or both."""
    named = _NAMED_DAY.search(text)
    rest = _NAMED_DAY.sub("", text, count=1).strip().removeprefix("at ")
    if clock := _CLOCK.fullmatch(rest):
        hour = int(clock[1])
        if clock[3] and hour <= 12:
            hour = hour % 12 + (12 if clock[3] == "pm" else 0)
        shown = time(hour, int(clock[2] or 0))
    elif rest:
        return None
    else:
        shown = _TIME_OF_A_BARE_DATE
    today = now.astimezone(zone).date()
    match named and named[1]:
        case None:
            ahead = [0, 1]
        case "today":
            ahead = [0]
        case "tomorrow":
            ahead = [1]
        case weekday:
            first = (_WEEKDAYS.index(weekday[:3]) - today.isoweekday()) % 7
            ahead = [first, first + 7]
    for days in ahead:
        if (moment := datetime.combine(today + _DAY * days, shown, zone)).astimezone(UTC) > now:
            return moment
    raise InputError(f"{shown:%H:%M} today has passed.")
