"""Rules such as "the last working day of the month", as RRULEs (RFC 5545) that dateutil follows."""

import re
from datetime import datetime, time, tzinfo

from ...config.errors import InputError
from ...config.recurrence import check_rule, rule_parts
from .phrases import Repeat, read_moment, split_clock

_WORKING_DAYS = "MO,TU,WE,TH,FR"
_DAYS = {
    **dict.fromkeys(["working day", "workday", "weekday", "business day"], _WORKING_DAYS),
    **{
        name: name[:2].upper()
        for name in ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
    },
    "day": f"{_WORKING_DAYS},SA,SU",
}
_PLACES = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
_PLACES |= {"1st": 1, "2nd": 2, "3rd": 3, "4th": 4}
_IN_A_MONTH = re.compile(
    rf"(?:the )?({'|'.join(_PLACES)}) ({'|'.join(_DAYS)}) (?:of|in) (?:the|each|every) month"
)


def is_rule(every: str) -> bool:
    """Whether lower-case words are a rule, and not a length of time."""
    return "freq=" in every or bool(_IN_A_MONTH.search(every))


def read_rule(text: str, at: str, now: datetime, zone: tzinfo) -> Repeat:
    """The rule, and the time from which it counts. That gives it its time of day."""
    if not (found := _IN_A_MONTH.search(text)):
        return Repeat(
            every=text.removeprefix("rrule:"), first=read_moment(at or "09:00", now, zone)
        )
    clock, rest = split_clock(text.replace(found[0], " "))
    if rest not in ("", "on", "every", "each"):
        raise InputError(f"{rest[:60]!r} is not understood in that rule. Write it as an RRULE.")
    first = read_moment(at or f"{clock or time(9):%H:%M}", now, zone).astimezone(zone)
    if clock and split_clock(at.lower())[0] is None:
        first = datetime.combine(first, clock, zone)
    return Repeat(every=f"{found[1]} {found[2]} of the month", first=first)


def next_by_rule(every: str, start: datetime, after: datetime) -> datetime | None:
    """The rule's first time after `after`. Both are on the owner's clock, marked as UTC."""
    from dateutil.rrule import rrulestr

    rule = _as_rrule(every)
    try:
        check_rule(rule)
    except ValueError as error:
        raise InputError(f"{every[:80]!r} {error}.") from None
    try:
        return rrulestr(rule, dtstart=start).after(after)
    except (ValueError, TypeError):
        raise InputError(f"{every[:80]!r} is no rule like FREQ=MONTHLY;BYDAY=1MO.") from None


def _as_rrule(every: str) -> str:
    if found := _IN_A_MONTH.fullmatch(every):
        return f"FREQ=MONTHLY;BYDAY={_DAYS[found[2]]};BYSETPOS={_PLACES[found[1]]}"
    parts = rule_parts(every)
    if until := parts.get("UNTIL"):  # A last day is included.
        parts["UNTIL"] = f"{until.rstrip('Z')}Z" if "T" in until else f"{until}T235959Z"
    return ";".join(f"{name}={value}" for name, value in parts.items())
