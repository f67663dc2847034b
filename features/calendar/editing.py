"""Writes a new event, and moves or cancels one. All else in its file stays as it was."""

from copy import deepcopy
from datetime import UTC, date, datetime, timedelta
from typing import Any

from icalendar import Calendar, Event, vRecur

from ...config.errors import InputError
from ...config.recurrence import check_rule
from ...memory.reading.calendars import Occurrence, values_of

_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


def new_event(
    uid: str, title: str, start: date, end: date, place: str, notes: str, repeat: str
) -> str:
    event, calendar = Event(), Calendar()
    given = {"UID": uid, "SUMMARY": title, "LOCATION": place, "DESCRIPTION": notes}
    for name, value in {**given, "DTSTART": start, "DTEND": end}.items():
        if value:
            event.add(name, value)
    event.add("DTSTAMP", datetime.now(UTC))
    if repeat:
        event.add("RRULE", _rule(repeat, start))
    calendar.add("VERSION", "2.0")
    calendar.add("PRODID", "-//Everthread//EN")
    calendar.add_component(event)
    return _written(calendar)


def cancelled(text: str, occurrence: Occurrence) -> str | None:
    """The file without that one occurrence, or None if nothing is left of it."""
    calendar: Any = Calendar.from_ical(text)
    main, own = _parts(calendar, occurrence)
    if own:
        calendar.subcomponents = [each for each in calendar.subcomponents if each is not own]
    if main and _repeats(main):
        main.add("EXDATE", _as_in(main, occurrence.original))
        _revised(main)
    elif main:
        return None
    return _written(calendar) if calendar.walk("VEVENT") else None


def moved(text: str, occurrence: Occurrence, start: date, end: date) -> str:
    """The file with that one occurrence at another time."""
    calendar: Any = Calendar.from_ical(text)
    main, own = _parts(calendar, occurrence)
    if not own and _repeats(main):
        own = deepcopy(main)
        for name in ("RRULE", "RDATE", "EXDATE", "EXRULE"):
            own.pop(name, None)
        own.add("RECURRENCE-ID", _as_in(main, occurrence.original))
        calendar.add_component(own)
    _set_times(own or main, _as_in(own or main, start), _as_in(own or main, end))
    return _written(calendar)


def series_moved(text: str, occurrence: Occurrence, start: date, end: date) -> str:
    """The file with every occurrence moved as far as that one, on the event's own clock."""
    calendar: Any = Calendar.from_ical(text)
    main, _ = _parts(calendar, occurrence)
    if not (main and _repeats(main)):
        return moved(text, occurrence, start, end)
    first = main["DTSTART"].dt
    if isinstance(first, datetime) != isinstance(start, datetime):
        raise InputError("A series cannot change between whole days and times. Add a new one.")
    shift = _as_in(main, start) - _as_in(main, occurrence.original)
    for rule in values_of(main, "RRULE"):
        _shift_rule(rule, shift, (first + shift).toordinal() - first.toordinal())
    for entry in calendar.walk("VEVENT"):
        was = entry["RECURRENCE-ID"].dt if "RECURRENCE-ID" in entry else None
        if entry is main or was == entry["DTSTART"].dt:  # One that was moved by itself stays.
            begins = _as_in(main, entry["DTSTART"].dt) + shift
            _set_times(entry, begins, begins + (end - start))
        if was:
            del entry["RECURRENCE-ID"]
            entry.add("RECURRENCE-ID", _as_in(main, was) + shift)
    for name in ("EXDATE", "RDATE"):
        days = [each.dt for listed in values_of(main, name) for each in listed.dts]
        main.pop(name, None)
        for day in days:
            main.add(name, _as_in(main, day) + shift)
    return _written(calendar)


def _shift_rule(rule: Any, shift: timedelta, days: int) -> None:
    fixed = {name for name in rule if name.startswith("BY")}
    if fixed == {"BYDAY"} and rule["FREQ"][0] == "WEEKLY":
        rule["BYDAY"] = [_WEEKDAYS[(_WEEKDAYS.index(each) + days) % 7] for each in rule["BYDAY"]]
        if rule.get("INTERVAL", [1])[0] > 1:  # Its weeks move with it.
            rule["WKST"] = [_WEEKDAYS[(_WEEKDAYS.index(rule.get("WKST", ["MO"])[0]) + days) % 7]]
    elif (fixed and days) or fixed & {"BYHOUR", "BYMINUTE"}:
        raise InputError("This series' rule fixes its days or hours. Cancel it, and add a new one.")
    if "UNTIL" in rule:
        until = rule["UNTIL"][0]
        rule["UNTIL"] = [until + (shift if isinstance(until, datetime) else timedelta(days))]


def _rule(repeat: str, start: date) -> vRecur:
    try:
        check_rule(repeat)
        rule: Any = vRecur.from_ical(repeat.upper().removeprefix("RRULE:"))
    except ValueError:
        raise InputError("Give repeat as an RRULE, such as FREQ=WEEKLY;BYDAY=MO;COUNT=8.") from None
    if "UNTIL" in rule and isinstance(start, datetime):  # The standard wants it in UTC.
        until = rule["UNTIL"][0]
        if not isinstance(until, datetime):
            until = datetime.combine(until, start.time())
        rule["UNTIL"] = [until.replace(tzinfo=until.tzinfo or start.tzinfo).astimezone(UTC)]
    return rule


def _parts(calendar: Any, occurrence: Occurrence) -> tuple[Any, Any]:
    """The event itself, and the entry that already changes this occurrence. Either may be None."""
    main = own = None
    for entry in calendar.walk("VEVENT"):
        if "RECURRENCE-ID" not in entry:
            main = entry
        elif "RANGE" in entry["RECURRENCE-ID"].params:
            raise InputError("This series changes from a date on. Change it in the calendar's app.")
        elif entry["RECURRENCE-ID"].dt == _as_in(entry, occurrence.original, "RECURRENCE-ID"):
            own = entry
    return main, own


def _repeats(entry: Any) -> bool:
    return "RRULE" in entry or "RDATE" in entry


def _as_in(entry: Any, moment: date, name: str = "DTSTART") -> Any:
    """The moment in the zone that the entry uses, or with none if it has none."""
    like = entry[name].dt
    if not (isinstance(moment, datetime) and isinstance(like, datetime)):
        return moment
    return moment.astimezone(like.tzinfo) if like.tzinfo else moment.replace(tzinfo=None)


def _set_times(entry: Any, start: date, end: date) -> None:
    for name in ("DTSTART", "DTEND", "DURATION", "X-MICROSOFT-CDO-ALLDAYEVENT"):
        entry.pop(name, None)
    entry.add("DTSTART", start)
    if end != start:
        entry.add("DTEND", end)
    _revised(entry)


def _revised(entry: Any) -> None:
    number = int(entry.pop("SEQUENCE", 0) or 0)
    entry.add("SEQUENCE", number + 1)
    for name in ("DTSTAMP", "LAST-MODIFIED"):
        entry.pop(name, None)
        entry.add(name, datetime.now(UTC))


def _written(calendar: Any) -> str:
    calendar.add_missing_timezones()
    return calendar.to_ical().decode()
