"""Reads times as people and programs write them, and never guesses between day and month."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from ...config.errors import InputError

_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
# dateutil reads GMT+3 the POSIX way, as three hours behind; people mean ahead.
_ZONE_BEFORE_OFFSET = re.compile(r"\b(?:UTC|GMT) ?(?=[+-]\d)")
_ZONE_COMMENT = re.compile(r"(?<=\d) \([^()]*\)$")
ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_YEARS = range(1900, 2200)


class DateOrderNeeded(InputError):
    """The owner must say in which order a file's dates are written."""

    def __init__(self, question: str) -> None:
        super().__init__(f"{question}. Say which with --date-order. Nothing was imported.")
        self.question = question


class AmbiguousDate(ValueError):
    """Both numbers could be the month."""


def day_comes_first(value: object) -> bool | None:
    """What a date like 25/03/2026 shows about the order of day and month, if anything."""
    if isinstance(value, str) and (match := _NUMERIC_DATE.search(value)):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            return first > 12
    return None


def parse_time(value: object, zone: tzinfo, day_first: bool | None = None) -> datetime:
    """An aware time. One that names no zone is in `zone`. Raises ValueError with the cause."""
    text = str(value).strip()
    try:
        parsed = (
            _from_epoch(float(text)) if _NUMBER.fullmatch(text) else _from_text(text, day_first)
        )
        if parsed.year not in _YEARS:
            raise ValueError
    except AmbiguousDate:
        raise
    except (ValueError, OverflowError, OSError):
        raise ValueError(
            f"{text[:60]!r} is not a date with a year, month and day and a zone that is certain. "
            "Write it like 2026-03-15T14:30:00Z"
        ) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)


def _from_epoch(number: float) -> datetime:
    if 19e10 <= number < 22e10 or 19e12 <= number < 22e12:
        return parser.parse(str(int(number)))  # Not a count: 202603151430, seconds or not.
    while number >= 1e11:  # Milliseconds, microseconds or nanoseconds.
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _from_text(text: str, day_first: bool | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > 100:
            raise
    match = _NUMERIC_DATE.search(text)
    if not match:
        day_first = False
    elif (shown := day_comes_first(text)) is not None:
        day_first = shown
    elif day_first is None:
        if match[2] != "." and int(match[1]) != int(match[3]):
            raise AmbiguousDate(
                f"in {text!r} either number could be the month. Write it like 2026-03-15"
            )
        day_first = True
    text = _ZONE_COMMENT.sub("", _ZONE_BEFORE_OFFSET.sub("", text))
    # Two different defaults give the same result only if the text leaves nothing to them.
    one, other = (
        parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
        for default in (datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03"))
    )
    if one != other:
        raise ValueError
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name and name not in ZONE_HOURS:
        raise ValueError
    return timezone(timedelta(hours=ZONE_HOURS[name])) if name else None
