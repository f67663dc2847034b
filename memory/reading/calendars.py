"""Reads iCalendar text as series, and gives their true occurrences in the owner's zone."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import recurring_ical_events
from icalendar import Calendar, Component
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from ...config.errors import one_line
from ...config.limits import CALENDAR_DATES, REPEAT_DATES, REPEAT_YEARS_AHEAD, REPEAT_YEARS_BACK
from ...config.recurrence import check_rule
from ...config.wording import counted
from .content import DocumentContent, Page, UnreadableDocument, labelled

_HEADINGS = {"VEVENT": "Calendar", "VTODO": "To do", "VJOURNAL": "Journal"}
_BEGINS = re.compile(r"^(?=BEGIN:(?:VEVENT|VTODO|VJOURNAL|VTIMEZONE|VCALENDAR)$)", re.I | re.M)
_TIMES = ("DTSTART", "DTEND", "DUE", "RECURRENCE-ID", "EXDATE", "RDATE")
_UNITS = {"HOURLY": "hour", "DAILY": "day", "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year"}
_PER_DAY = {"HOURLY": 24, "DAILY": 1, "WEEKLY": 1 / 7, "MONTHLY": 1 / 30, "YEARLY": 1 / 365}
_MOST_STEPS = 100_000
_YEAR = timedelta(days=366)
_DAY = timedelta(days=1)


class _OddEntry(Exception):
    """An entry that cannot be placed in time. The text says why."""


@dataclass(frozen=True)
class Occurrence:
    """One date of an entry. Times are in the owner's zone, and `end` is not included."""

    uid: str
    title: str
    start: datetime
    end: datetime
    all_day: bool
    original: date
    """Where the rule put it, in the entry's own zone. This names it within its series."""
    entry: Any = field(repr=False, compare=False)

    @property
    def when(self) -> str:
        if self.all_day:
            days = dict.fromkeys((self.start, max(self.start, self.end - _DAY)))
            return " to ".join(f"{each:%A %Y-%m-%d}" for each in days)
        return " to ".join(
            f"{each:%A %Y-%m-%d %H:%M}" for each in dict.fromkeys((self.start, self.end))
        )

    @property
    def place(self) -> str:
        return _text(self.entry, "LOCATION")

    @property
    def people(self) -> str:
        """The names of its organiser and guests."""
        named = (*values_of(self.entry, "ORGANIZER"), *values_of(self.entry, "ATTENDEE"))
        return ", ".join(str(each.params["CN"]) for each in named if "CN" in each.params)

    @property
    def is_cancelled(self) -> bool:
        return _text(self.entry, "STATUS").upper() == "CANCELLED"

    @property
    def is_busy(self) -> bool:
        """An all-day entry, such as a birthday, takes up time only if it says so."""
        shown_as = _text(self.entry, "TRANSP").upper()
        return shown_as == "OPAQUE" if self.all_day else shown_as != "TRANSPARENT"


@dataclass(frozen=True)
class Series:
    """An entry with the changes to its single occurrences. One that does not repeat is one too."""

    parts: Sequence[Any]
    """The entry itself first, if the file has it."""
    zone: tzinfo
    calendar_zone: str = ""
    """Google's X-WR-TIMEZONE: the zone in which entries that are given in UTC repeat."""

    @property
    def uid(self) -> str:
        return _text(self.parts[0], "UID")

    @property
    def repeats(self) -> bool:
        return len(self.parts) > 1 or "RRULE" in self.parts[0] or "RDATE" in self.parts[0]

    @property
    def is_endless(self) -> bool:
        rules = values_of(self.parts[0], "RRULE")
        return any("COUNT" not in each and "UNTIL" not in each for each in rules)

    @property
    def is_foreign(self) -> bool:
        """Whoever sends an invitation writes its text."""
        return any("ORGANIZER" in each or "ATTENDEE" in each for each in self.parts)

    @property
    def first(self) -> Occurrence | None:
        """The entry as it is written. A to-do may have no date."""
        entry = self.parts[0]
        return self._occurrence(entry) if "DTSTART" in entry or "DUE" in entry else None

    def between(self, start: datetime, stop: datetime) -> list[Occurrence]:
        """Those that overlap the period, in order, less cancelled ones."""
        if self.repeats:
            calendar = Calendar()
            calendar.subcomponents = list(self.parts)
            if self.calendar_zone:
                calendar["X-WR-TIMEZONE"] = self.calendar_zone
            query = recurring_ical_events.of(calendar, components=[self.parts[0].name])
            found = map(self._occurrence, query.between(start - _DAY, stop + _DAY))
        else:
            found = filter(None, [self.first])
        overlapping = (x for x in found if x.start < stop and (x.end > start or x.start >= start))
        return sorted((x for x in overlapping if not x.is_cancelled), key=lambda x: x.start)

    def _occurrence(self, entry: Any) -> Occurrence:
        start = (entry.get("DTSTART") or entry["DUE"]).dt
        original = entry["RECURRENCE-ID"].dt if "RECURRENCE-ID" in entry else start
        if given := entry.get("DTEND") or entry.get("DUE"):
            end = given.dt
        else:
            end = start + entry["DURATION"].dt if "DURATION" in entry else start
        if _text(entry, "X-MICROSOFT-CDO-ALLDAYEVENT").upper() == "TRUE":
            start, end = (date(each.year, each.month, each.day) for each in (start, end))
        all_day = not isinstance(start, datetime)
        start, end = sorted(in_zone(each, self.zone) for each in (start, end))
        if all_day:
            end = max(end, start + _DAY)
        title = _text(entry, "SUMMARY") or "(no title)"
        return Occurrence(self.uid, title, start, end, all_day, original, entry)


def read_series(text: str, zone: tzinfo) -> tuple[list[Series], list[str]]:
    """The series in a calendar, and the entries that had to be left out, each with the cause."""
    text = _unfolded(text)
    marks = re.findall(r"^(BEGIN|END):VCALENDAR$", text, re.I | re.M)
    if not marks or marks[-1].upper() != "END":
        raise UnreadableDocument("is a calendar that is cut off or damaged. Export it again")
    blocks = [(each.partition("\n")[0][6:].upper(), each) for each in _BEGINS.split(text)]
    zones = dict(filter(None, (_own_zone(block) for kind, block in blocks if kind == "VTIMEZONE")))
    stated = re.search(r"^X-WR-TIMEZONE[^:\n]*:(.+)", text, re.M)
    calendar_zone = stated[1] if stated and _known_zone(stated[1]) else ""
    by_uid, left_out = defaultdict[object, list[Any]](list), list[str]()
    for number, (kind, block) in enumerate(blocks):
        if kind not in _HEADINGS:
            continue
        try:
            entry = _entry(kind, block, zones, _known_zone(calendar_zone) or zone)
            by_uid[kind, _text(entry, "UID") or number].append(entry)
        except _OddEntry as error:
            title = re.search(r"^SUMMARY[^:\n]*:(.+)", block, re.I | re.M)
            left_out.append(_named(title[1] if title else "", str(error)))
    found = []
    for parts in (each for entries in by_uid.values() for each in _grouped(entries)):
        series = Series(parts, zone, calendar_zone)
        try:
            if first := series.first:
                series.between(first.start, first.start)
            found.append(series)
        except Exception:  # noqa: BLE001
            left_out.append(_named(_text(parts[0], "SUMMARY"), "has dates that cannot be read"))
    return found, left_out


def read_calendar(text: str, zone: tzinfo, now: datetime | None = None) -> DocumentContent:
    """A page for each series, and a short one for each of its further dates."""
    now = now or datetime.now(UTC)
    all_series, left_out = read_series(text, zone)
    read, room, cut = DocumentContent("calendar", faults=left_out), CALENDAR_DATES, 0
    for series in all_series:
        dates, is_whole = _listed(series, now, min(room, REPEAT_DATES))
        room -= len(dates)
        if not is_whole:
            cut += 1
        read.pages += pages_of(series, dates)
    if cut:
        read.notes.append(
            f"Not every date of {counted(cut, 'repeating event')} is listed: at most "
            f"{REPEAT_DATES} each, and of an endless one those from {REPEAT_YEARS_BACK} years back "
            f"to {counted(REPEAT_YEARS_AHEAD, 'year')} ahead."
        )
    return read


def pages_of(series: Series, dates: Sequence[Occurrence] = ()) -> Iterator[Page]:
    main, first = series.parts[0], series.first
    place, heading = f"uid={quote(series.uid)}", _HEADINGS[main.name]
    label = "Due" if "DTSTART" not in main else "When"
    # The first date may have been moved or called off, so a series says only when it begins.
    when = ""
    if first and series.repeats:
        when = f"{first.start:%Y-%m-%d}" if first.all_day else f"{first.start:%Y-%m-%d %H:%M}"
    elif first:
        when = first.when
    said = [
        (heading, _text(main, "SUMMARY") or "(no title)"),
        ("Begins" if series.repeats else label, when),
        ("Repeats", _rule_in_words(series, dates)),
        *particulars(main),
    ]
    yield Page(None, labelled(said), place, _time_of(first), series.is_foreign)
    usual = {*particulars(main)}
    for each in dates:
        was = in_zone(each.original, series.zone)
        said = [
            (heading, each.title),
            (label, each.when),
            ("Moved from", was != each.start and not each.all_day and f"{was:%A %Y-%m-%d %H:%M}"),
            *(x for x in particulars(each.entry) if x not in usual or x[0] == "Where"),
        ]
        yield Page(None, labelled(said), place, _time_of(each), series.is_foreign)


def _listed(series: Series, now: datetime, most: int) -> tuple[list[Occurrence], bool]:
    """The dates of a repeating entry that are nearest to now, and whether they are all."""
    first = series.first
    if not (first and series.repeats):
        return [], True
    start, stop = first.start - _YEAR, max(now, first.start) + 100 * _YEAR
    if series.is_endless or _steps(series.parts[0], stop) > 10 * REPEAT_DATES:
        stop = max(now, first.start) + REPEAT_YEARS_AHEAD * _YEAR
        start, is_whole = now - REPEAT_YEARS_BACK * _YEAR, False
    else:
        is_whole = True
    found = series.between(start, stop)
    nearest = sorted(found, key=lambda each: abs(each.start - now))[:most]
    return sorted(nearest, key=lambda each: each.start), is_whole and len(found) <= most


def _rule_in_words(series: Series, dates: Sequence[Occurrence]) -> str:
    """A rule's weekdays are those of its own zone, so they are taken from the true dates."""
    said = []
    for rule in values_of(series.parts[0], "RRULE"):
        unit, every = _UNITS[rule["FREQ"][0]], rule.get("INTERVAL", [1])[0]
        words = f"every {unit if every == 1 else counted(every, unit)}"
        unmoved = [x.start for x in dates if x.start == in_zone(x.original, series.zone)]
        days = {each.weekday(): f"{each:%A}" for each in unmoved}
        if days and (unit == "week" or (unit == "day" and "BYDAY" in rule)):
            words += f" on {', '.join(name for _, name in sorted(days.items()))}"
        if "COUNT" in rule:
            words += f", {counted(rule['COUNT'][0], 'time')}"
        elif "UNTIL" in rule:
            words += f", until {rule['UNTIL'][0]:%Y-%m-%d}"
        said.append(words)
    return "; ".join(said)


def particulars(entry: Any) -> list[tuple[str, str]]:
    status = _text(entry, "STATUS").lower()
    return [
        ("Organiser", _people(entry, "ORGANIZER")),
        ("With", _people(entry, "ATTENDEE")),
        ("Where", _text(entry, "LOCATION")),
        ("Status", "" if status == "confirmed" else status),
        ("Link", _text(entry, "URL")),
        ("Details", _text(entry, "DESCRIPTION") or _text(entry, "COMMENT")),
    ]


def _time_of(occurrence: Occurrence | None) -> datetime | None:
    # A birthday without a year is exported as of 1604.
    return occurrence.start if occurrence and 1970 < occurrence.start.year < 2200 else None


def _unfolded(text: str) -> str:
    """Join continued lines. A space at a line's end counts only where the line goes on."""
    lines = re.split(r"\r\n?|\n", re.sub(r"(?:\r*\n|\r)[ \t]", "", text.lstrip("\ufeff \t\r\n")))
    return "\n".join(line.rstrip().lstrip("\ufeff") for line in lines)


def _parsed(kind: str, block: str) -> Any:
    """Each entry is parsed alone, so that an odd one costs no other."""
    end = re.search(rf"^END:{kind}$", block, re.I | re.M)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Component.from_ical((block[: end.end()] if end else block).encode())


def _known_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(WINDOWS_TO_OLSON.get(name, name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _own_zone(block: str) -> tuple[str, tzinfo] | None:
    """A zone that the file defines. icalendar would keep the first of each name for all files."""
    with suppress(Exception):  # An entry that needs it is named.
        defined = _parsed("VTIMEZONE", block)
        name = str(defined["TZID"])
        return name, _known_zone(name) or defined.to_tz(lookup_tzid=False)
    return None


def _entry(kind: str, block: str, zones: dict[str, tzinfo], floating: tzinfo) -> Any:
    """The entry, with a zone for each of its times and with rules that can be followed."""
    try:
        entry = _parsed(kind, re.sub(r"\n(?:RRULE|EXDATE|RDATE):(?=\n)", "", block))
        for key in ("DTSTART", "DTEND", "DUE"):
            if len({each.dt for each in values_of(entry, key)}) > 1:
                raise _OddEntry(f"has more than one {key}")
            if key in entry:
                entry[key] = values_of(entry, key)[0]
        if kind == "VEVENT" and "DTSTART" not in entry:
            raise _OddEntry("has no date")
        for value in (each for key in _TIMES for each in values_of(entry, key)):
            _give_zone(value, zones, floating)
        for rule in values_of(entry, "RRULE"):
            _mend_rule(rule, (entry.get("DTSTART") or entry["DUE"]).dt)
        if _steps(entry, datetime.now(UTC) + _YEAR) > _MOST_STEPS:
            raise _OddEntry("repeats too often")
    except _OddEntry:
        raise
    except Exception:  # noqa: BLE001
        raise _OddEntry("is damaged") from None
    return entry


def _give_zone(value: Any, zones: dict[str, tzinfo], floating: tzinfo) -> None:
    name = value.params.get("TZID")
    for each in getattr(value, "dts", [value]):
        if not isinstance(each.dt, datetime) or each.dt.tzname() == "UTC":
            continue
        zone = zones.get(name) or each.dt.tzinfo
        if name and not zone:
            raise _OddEntry(f"names a time zone that the file does not define ({name})")
        each.dt = each.dt.replace(tzinfo=zone or floating)


def _mend_rule(rule: Any, start: date) -> None:
    try:
        check_rule(rule.to_ical().decode())
    except ValueError as error:
        raise _OddEntry(str(error)) from None
    if "UNTIL" in rule and isinstance(start, datetime):
        # Against the standard, many programs give the last day with no time or zone.
        until = rule["UNTIL"][0]
        if not isinstance(until, datetime):
            until = datetime.combine(until, time(23, 59, 59))
        with suppress(OverflowError):
            rule["UNTIL"] = [until.replace(tzinfo=until.tzinfo or start.tzinfo).astimezone(UTC)]


def _steps(entry: Any, stop: datetime) -> float:
    """About how many dates the entry's rules give before `stop`."""
    total = 0.0
    for rule in values_of(entry, "RRULE"):
        start = entry.get("DTSTART") or entry["DUE"]
        last = min(each.toordinal() for each in [stop, *rule.get("UNTIL", [])])
        steps = (last - start.dt.toordinal()) * _PER_DAY[rule["FREQ"][0]]
        for part in ("BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYHOUR", "BYMINUTE"):
            steps *= len(rule.get(part, [0]))
        total += min([steps, *(each for each in rule.get("COUNT", []) if each > 0)])
    return total


def _grouped(entries: list[Any]) -> list[list[Any]]:
    """The series among entries of one UID. Some programs give all of their entries the same."""
    changes = [each for each in entries if "RECURRENCE-ID" in each]
    mains = [each for each in entries if "RECURRENCE-ID" not in each]
    if not mains:
        return [[each] for each in changes]
    latest = max(map(_sequence, mains))
    first, *others = (each for each in mains if _sequence(each) == latest)
    return [[first, *changes], *([each] for each in others)]


def _sequence(entry: Any) -> int:
    number = _text(entry, "SEQUENCE")
    return int(number) if number.isdecimal() else 0


def _named(title: str, cause: str) -> str:
    return f"“{one_line(title, 60)}”, which {cause}" if title else f"an entry that {cause}"


def in_zone(moment: date, zone: tzinfo) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), zone)
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(zone)


def _people(entry: Any, key: str) -> str:
    said = []
    for each in values_of(entry, key):
        name, address = each.params.get("CN"), str(each).rpartition(":")[2]
        is_both = name and "@" in address and name != address
        said.append(f"{name} <{address}>" if is_both else str(name or address))
    return ", ".join(said)


def _text(entry: Any, key: str) -> str:
    return " ".join(map(str, values_of(entry, key))).strip()


def values_of(entry: Any, key: str) -> list[Any]:
    """The values of a property, which may be given once, often or not at all."""
    value = entry.get(key, [])
    return value if isinstance(value, list) else [value]
