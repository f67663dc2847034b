"""Writes each entry of an iCalendar file as one fragment."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any
from urllib.parse import quote

from icalendar import Calendar

from .event import Fragment, Unreadable

_LABELS = {"LOCATION": "Where", "STATUS": "Status", "DESCRIPTION": "Details"}
_MOST_PEOPLE = 20


def calendar_fragments(name: str, text: str, zone: tzinfo) -> list[Fragment]:
    try:
        calendars = Calendar.from_ical(_unfolded(text).encode(), multiple=True)
        entries = [e for each in calendars for e in each.walk() if e.name in ("VEVENT", "VTODO")]
        if not calendars:
            raise ValueError("no calendar ends")
        return [_fragment(name, entry, zone) for entry in entries]
    except Unreadable:
        raise
    except Exception:  # noqa: BLE001
        raise Unreadable(
            name, "is a calendar that is cut off or damaged. Export it again"
        ) from None


def _unfolded(text: str) -> str:
    """Join continued lines. A space at a line's end counts only where the line goes on."""
    lines = re.split(r"\r\n?|\n", re.sub(r"(?:\r\n?|\n)[ \t]", "", text))
    return "\n".join(line.rstrip() for line in lines)


def _fragment(name: str, entry: Any, zone: tzinfo) -> Fragment:
    for key in ("DTSTART", "DTEND", "DUE"):
        value = entry.get(key)
        is_naive = value and isinstance(value.dt, datetime) and not value.dt.tzinfo
        if is_naive and "TZID" in value.params:
            raise Unreadable(name, "names a time zone that it does not define. Export it again")
    start, end, due = (_moment(entry, key, zone) for key in ("DTSTART", "DTEND", "DUE"))
    if start and not end and "DURATION" in entry:
        end = start + entry["DURATION"].dt
    if end and not isinstance(end, datetime):  # The day that it names is not included.
        end -= timedelta(days=1)
    skipped = (day.dt for days in _all(entry, "EXDATE") for day in days.dts)
    said = {
        "To do" if entry.name == "VTODO" else "Calendar": entry.get("SUMMARY", "(no title)"),
        "When": " to ".join(_written(each, zone) for each in dict.fromkeys((start, end)) if each),
        "Due": due and _written(due, zone),
        "Repeats": "; ".join(rule.to_ical().decode() for rule in _all(entry, "RRULE")),
        "Except": ", ".join(_written(each, zone) for each in skipped),
        "Instead of": (was := _moment(entry, "RECURRENCE-ID", zone)) and _written(was, zone),
        "Organiser": _people(entry, "ORGANIZER"),
        "With": _people(entry, "ATTENDEE"),
        **{label: " ".join(map(str, _all(entry, key))).strip() for key, label in _LABELS.items()},
    }
    when = start or due
    if when and not isinstance(when, datetime):
        when = datetime.combine(when, time(), zone)
    return Fragment(
        "\n".join(f"{label}: {value}" for label, value in said.items() if value),
        f"uid={quote(str(entry.get('UID', '')))}",
        # Whoever sends an invitation writes its text.
        foreign="ORGANIZER" in entry or "ATTENDEE" in entry,
        # A birthday without a year is exported as of 1604.
        time=when if when and 1970 < when.year < 2200 else None,
    )


def _moment(entry: Any, key: str, zone: tzinfo) -> date | None:
    value = entry[key].dt if key in entry else None
    return value.replace(tzinfo=value.tzinfo or zone) if isinstance(value, datetime) else value


def _written(moment: date, zone: tzinfo) -> str:
    if isinstance(moment, datetime):
        return f"{moment.astimezone(zone) if moment.tzinfo else moment:%A %Y-%m-%d %H:%M}"
    return f"{moment:%A %Y-%m-%d}"


def _people(entry: Any, key: str) -> str:
    people = _all(entry, key)[:_MOST_PEOPLE]
    return ", ".join(each.params.get("CN") or str(each).rpartition(":")[2] for each in people)


def _all(entry: Any, key: str) -> list[Any]:
    value = entry.get(key, [])
    return value if isinstance(value, list) else [value]
