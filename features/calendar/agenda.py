"""All of the owner's calendars as one. They are read from their servers, and not stored."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from threading import Thread
from time import monotonic
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from ...config.calendars import CalendarSettings
from ...config.errors import EverthreadError, InputError
from ...memory.reading.calendars import Occurrence, Series, in_zone, read_series, values_of
from ...memory.reading.content import UnreadableDocument
from ...memory.reading.text import decode_text, unfold_characters
from . import editing
from .dav import ChangedElsewhere, DavAccount, DavCollection, DavResource, ServerError, send

LONGEST_PERIOD = timedelta(days=400)
SUBSCRIPTION_SECONDS = 900
DAY_SECONDS = 300

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Appointment:
    """One occurrence in one of the owner's calendars."""

    at: Occurrence
    calendar: str
    repeats: bool
    declined: bool = False
    resource: DavResource | None = field(default=None, repr=False)
    """None in a calendar that cannot be changed."""

    @property
    def version(self) -> str:
        """A short name for the event as it now is. Any change gives it another."""
        read = self.resource
        return hashlib.sha256(f"{read.url} {read.etag}".encode()).hexdigest()[:6] if read else ""

    @property
    def hours(self) -> str:
        if self.at.all_day:
            return "all day"
        is_long = self.at.end - self.at.start >= _DAY
        return self.at.when if is_long else f"{self.at.start:%H:%M}–{self.at.end:%H:%M}"

    def __str__(self) -> str:
        place = f" ({self.at.place})" if self.at.place else ""
        return " ".join(f"{self.hours} {self.at.title}{place}".split())


@dataclass
class AgendaPeriod:
    """What is in the calendars between two times, in order."""

    appointments: list[Appointment] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each calendar or entry that is missing from them, with the cause."""


class Agenda:
    """Reads and changes the calendars of one set of settings."""

    def __init__(self, settings: CalendarSettings, zone: ZoneInfo) -> None:
        self.settings, self.zone = settings, zone
        self._account = DavAccount(settings, "caldav")
        self._subscribed: dict[str, tuple[float, list[Series], list[str]]] = {}
        self._day: tuple[float, date, AgendaPeriod] | None = None
        self._reading: Thread | None = None

    def day_of(self, moment: datetime, patience: float | None = None) -> AgendaPeriod:
        """That day's events, which are asked for so often that they are kept for a while.

        After `patience` seconds it gives what it had, and the reading goes on.
        """
        day, kept = moment.astimezone(self.zone).date(), self._day

        def read() -> None:
            period = self.between(in_zone(day, self.zone), in_zone(day + _DAY, self.zone))
            self._day = monotonic(), day, period

        if not kept or kept[1] != day or monotonic() - kept[0] > DAY_SECONDS:
            reading = self._reading
            if not (reading and reading.is_alive()):
                (reading := Thread(target=read, daemon=True)).start()
                self._reading = reading
            reading.join(patience)
        if (kept := self._day) and kept[1] == day:
            return kept[2]
        return AgendaPeriod(problems=["The calendar has not answered yet."])

    def calendars(self) -> list[DavCollection]:
        return self._account.collections() if self.settings.url else []

    def between(self, start: datetime, stop: datetime) -> AgendaPeriod:
        if not timedelta() < stop - start <= LONGEST_PERIOD:
            raise InputError(f"A period ends after it starts, within {LONGEST_PERIOD.days} days.")
        period, calendars = AgendaPeriod(), []
        try:
            calendars = self.calendars()
        except EverthreadError as error:
            period.problems.append(str(error))
        for calendar in calendars:
            try:
                period.appointments += self._read(calendar, start, stop, period.problems)
            except EverthreadError as error:
                period.problems.append(f"The calendar {calendar.name}: {error}")
        for address in self.settings.subscriptions:
            try:
                name, found, odd = self.subscription(address.get_secret_value())
            except EverthreadError as error:
                period.problems.append(str(error))
                continue
            period.problems += (f"Left out of {name}: {each}." for each in odd[:3])
            for series in (each for each in found if each.parts[0].name == "VEVENT"):
                dates = series.between(start, stop)
                period.appointments += (Appointment(x, name, series.repeats) for x in dates)
        period.appointments.sort(key=lambda each: each.at.start)
        return period

    def subscription(self, address: str) -> tuple[str, list[Series], list[str]]:
        """Its host, its series and its odd entries. The rest of the address is often a key."""
        host = urlsplit(address).hostname or ""
        kept = self._subscribed.get(address)
        if not kept or monotonic() - kept[0] > SUBSCRIPTION_SECONDS:
            answer = send("GET", address)
            if answer.status != 200:
                raise ServerError(f"The subscribed address at {host} answered {answer.status}.")
            try:
                read = read_series(decode_text(unfold_characters(answer.body)), self.zone)
            except UnreadableDocument:
                raise ServerError(f"The address at {host} gives no whole calendar.") from None
            self._subscribed[address] = monotonic(), *read
        return host, *self._subscribed[address][1:]

    def free(
        self,
        period: AgendaPeriod,
        start: datetime,
        stop: datetime,
        length: timedelta,
        any_hour: bool,
    ) -> Iterator[tuple[datetime, datetime]]:
        """The gaps of at least that length, within the owner's hours of each day."""
        busy = [x.at for x in period.appointments if x.at.is_busy and not x.declined]
        hours = [*map(time.fromisoformat, (self.settings.day_from, self.settings.day_until))]
        if any_hour:
            hours = [time.min, time.max]
        for number in range((stop.date() - start.date()).days + 1):
            day = start.date() + number * _DAY
            begins, ends = (datetime.combine(day, each, self.zone) for each in hours)
            begins, ends = max(begins, start), min(ends, stop)
            for each in (x for x in busy if x.start < ends and x.end > x.start):
                if each.start - begins >= length:
                    yield begins, each.start
                begins = max(begins, each.end)
            if ends - begins >= length:
                yield begins, ends

    def add(self, uid: str, text: str, calendar: str = "") -> str:
        """Put a new event in the calendar of that name, or the usual one. Returns its name."""
        chosen = self.writable(self.calendars(), calendar)
        self._account.create(f"{chosen.url}{uid}.ics", text)
        self._day = None
        return chosen.name

    def writable(self, calendars: list[DavCollection], name: str = "") -> DavCollection:
        writable, name = [x for x in calendars if x.is_writable], name or self.settings.default
        for each in writable:
            if not name or each.name.casefold() == name.casefold():
                return each
        names = ", ".join(each.name for each in writable) or "none"
        raise InputError(f"No calendar {name!r} can be written to. There are: {names}.")

    def find(self, title: str, start: date, version: str) -> Appointment:
        """The occurrence that was read under this version, if it is still the same."""
        moment = in_zone(start, self.zone)
        period = self.between(moment, moment + _DAY)
        there = [each for each in period.appointments if each.at.start == moment]
        named = [each for each in there if _folded(each.at.title) == _folded(title)]
        if found := next((x for x in named if x.resource and x.version == version), None):
            return found
        if named and not any(each.resource for each in named):
            raise InputError("That event is in a calendar that can only be read.")
        if named:
            raise ChangedElsewhere
        raise InputError(
            " ".join(period.problems)
            or "No event of that title starts then. It may have changed: read the calendar again."
        )

    def move(self, found: Appointment, start: date, end: date, *, whole_series: bool) -> None:
        assert found.resource
        edit = editing.series_moved if whole_series else editing.moved
        self._account.replace(found.resource, edit(found.resource.text, found.at, start, end))
        self._day = None

    def cancel(self, found: Appointment, *, whole_series: bool) -> None:
        assert found.resource
        left = None if whole_series else editing.cancelled(found.resource.text, found.at)
        self._account.replace(found.resource, left)
        self._day = None

    def _read(
        self, calendar: DavCollection, start: datetime, stop: datetime, problems: list[str]
    ) -> Iterator[Appointment]:
        # A day more on each side, since a server places whole days in a zone of its own.
        for resource in self._account.events(calendar, start - _DAY, stop + _DAY):
            try:
                found, odd = read_series(resource.text, self.zone)
            except UnreadableDocument:
                found, odd = [], ["an entry that is damaged"]
            problems += (f"Left out of {calendar.name}: {each}." for each in odd)
            changeable = resource if calendar.is_writable else None
            for series in found:
                for each in series.between(start, stop):
                    declined = self._has_declined(each)
                    yield Appointment(each, calendar.name, series.repeats, declined, changeable)

    def _has_declined(self, occurrence: Occurrence) -> bool:
        own = f"mailto:{self.settings.user}".casefold()
        guests = (x for x in values_of(occurrence.entry, "ATTENDEE") if x.casefold() == own)
        return any(each.params.get("PARTSTAT") == "DECLINED" for each in guests)


def _folded(title: str) -> list[str]:
    return title.casefold().split()
