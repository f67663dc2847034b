"""When a schedule fires. APScheduler's triggers count; a clock change skips and doubles nothing."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Self

from ...config.errors import InputError, one_line
from .phrases import (
    OR_LAST,
    WEEKDAYS,
    is_repeat,
    read_moment,
    read_repeat,
    read_span,
    repeat_in_words,
)
from .rules import is_rule, next_by_rule, read_rule

if TYPE_CHECKING:
    from apscheduler.triggers.base import BaseTrigger

SHORTEST_INTERVAL = timedelta(minutes=1)
_DAY = timedelta(days=1)
_TICK = timedelta(microseconds=1)
_JUST_NOW = timedelta(minutes=1)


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
        if not (every or cron) and (is_repeat(at) or is_rule(at.lower())):
            at, every = "", at.lower()
        if every and cron:
            raise InputError("Give an interval or a cron line, not both.")
        if not (at or every or cron):
            raise InputError("Say when: a time, an interval or a cron line.")
        if every:
            repeat = (read_rule if is_rule(every) else read_repeat)(every, at, now, zone)
            every, cron, first = repeat.every, repeat.cron, repeat.first
        else:
            first = read_moment(at, now, zone) if at else None
        is_span = every and not is_rule(every)
        step = read_span(every) if is_span else timedelta()
        if is_span and step < SHORTEST_INTERVAL:
            raise InputError("The shortest interval is one minute.")
        # Whole days are counted on the clock, and anything else in seconds.
        first = first or now.astimezone(UTC if step % _DAY else zone) + step
        if not (every or cron) and first.astimezone(UTC) < now - _JUST_NOW:
            raise InputError(
                f"{first.astimezone(zone):%a %d %b %Y, %H:%M} has passed: "
                f"it is {now.astimezone(zone):%a %d %b %Y, %H:%M} in {zone}."
            )
        # A time that the clock skips survives here, since converting to its own zone does nothing.
        shown = first.astimezone(zone).replace(tzinfo=None)
        timing = cls(first.astimezone(UTC), every or None, cron or None, shown)
        if cron and not timing.after(now, zone):
            raise InputError(f"The cron line {cron!r} names no day that exists.")
        if is_rule(every) and not timing.after(now, zone):
            raise InputError(f"The rule {every[:80]!r} has no day to come.")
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
        following = self._on_the_clock(start.replace(tzinfo=UTC))
        # From a little before, as a run in the skipped hour is made up for just after it.
        shown: datetime | None = moment.astimezone(zone).replace(tzinfo=UTC) - timedelta(hours=2)
        while shown := following(shown):
            if (run := shown.replace(tzinfo=zone).astimezone(UTC)) > moment:
                return run
        return None

    @property
    def in_words(self) -> str:
        """How it repeats, as the owner would type it. Empty if it does not."""
        if self.every and is_rule(self.every):
            return self.every.upper() if "=" in self.every else self.every
        return repeat_in_words(self.every, self.cron)

    def __str__(self) -> str:
        if self.every and is_rule(self.every):
            return self.in_words
        return f"every {self.every}" if self.every else f"cron {self.cron}" if self.cron else "once"

    @property
    def follows_the_clock(self) -> bool:
        """Whether it keeps its time of day, in any season and zone."""
        if self.cron:
            return self.cron.split()[1:2] != ["*"]
        if not self.every:
            return False
        return is_rule(self.every) or not read_span(self.every) % _DAY

    def _on_the_clock(self, start: datetime) -> Callable[[datetime], datetime | None]:
        """Gives the run after any time. UTC stands for a clock that never changes."""
        if self.every and is_rule(self.every):
            return partial(next_by_rule, self.every, start)
        trigger = self._trigger(start, UTC)
        return lambda shown: trigger.get_next_fire_time(None, shown + _TICK)

    def _trigger(self, start: datetime, zone: tzinfo) -> "BaseTrigger":
        from apscheduler.triggers.interval import IntervalTrigger

        if self.cron:
            return _cron_trigger(self.cron, zone)
        seconds = int(read_span(self.every or "").total_seconds())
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
        if day.endswith(OR_LAST):
            choices = [{"day": day.removesuffix(OR_LAST)}, {"day": "last", "month": "2"}]
        return OrTrigger([CronTrigger(**times | each, timezone=zone) for each in choices])
    except ValueError as error:
        raise InputError(
            f"{line[:60]!r} is not a cron line like '30 8 * * mon-fri': {one_line(error, 120)}."
        ) from None


def _weekday_names(field: str) -> str:
    """The weekdays by name, since cron counts from Sunday and APScheduler from Monday."""
    for number, name in enumerate(WEEKDAYS):
        field = field.replace(name, str(number))
    names: list[str] = []
    for part in field.replace("*", "0-6").split(","):
        if not (match := re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", part)):
            raise ValueError("weekdays are 0 to 7 or mon to sun")
        first, last = int(match[1]), int(match[2] or (7 if match[3] else match[1]))
        numbers = range(first, last + (8 if last < first else 1), int(match[3] or 1))
        names += (WEEKDAYS[number % 7] for number in numbers)
    return ",".join(names)
