"""The model's tools for the calendar. Their arguments are what the owner sees and approves."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Literal

from ...config.errors import InputError, one_line
from ...config.limits import storable
from ...memory.reading.calendars import in_zone, particulars
from ...tools.taint import Objection
from ...tools.tool import Arguments, Tool, ToolContext
from .agenda import Agenda, Appointment
from .editing import new_event

_DAY = timedelta(days=1)
_USUAL_LENGTH = timedelta(hours=1)
_FIELD_CHARS = 200
_RESULT_CHARS = 8_000


@dataclass(frozen=True)
class CalendarTools:
    """The three tools, of which subscribed calendars alone give only the first."""

    agenda: Agenda

    def tools(self) -> Iterator[Tool]:
        tool = partial(Tool.of, category="the owner's calendar")
        yield tool(self.calendar_read, risk="read", repeatable=True, result_chars=_RESULT_CHARS)
        if self.agenda.settings.url:
            yield tool(self.calendar_add, risk="outward")
            yield tool(self.calendar_change, risk="destructive", guard=_objection_to_changing)

    def calendar_read(self, start: str, end: str = "", free_minutes: int = 0) -> str:
        """List the owner's events, or with free_minutes their free times of that length.
        Local times: 2031-06-14 or 2031-06-14T09:00. An end date is included."""
        zone, first = self.agenda.zone, self._moment(start)
        last = self._moment(end) if end else in_zone(first, zone).date()
        begins = in_zone(first, zone)
        ends = last if isinstance(last, datetime) else in_zone(last + _DAY, zone)
        period = self.agenda.between(begins, ends)
        lines = [f"Incomplete. {each}" for each in period.problems]
        if free_minutes <= 0:
            lines += map(_line, period.appointments)
            return "\n".join(lines) or "No events."
        are_hours_given = isinstance(last, datetime) and ends - begins < _DAY
        begins = max(begins, datetime.now(UTC).astimezone(zone))
        length = timedelta(minutes=min(free_minutes, 1_440))
        gaps = self.agenda.free(period, begins, ends, length, are_hours_given)
        free = [f"Free: {since:%A %Y-%m-%d %H:%M} to {until:%H:%M}" for since, until in gaps]
        whole_days = (x for x in period.appointments if x.at.all_day and not x.at.is_busy)
        noted = [f"Not counted as busy: {_line(each)}" for each in whole_days]
        return "\n".join([*lines, *(free or ["No free time of that length."]), *noted])

    def calendar_add(
        self,
        context: ToolContext,
        title: str,
        start: str,
        end: str = "",
        place: str = "",
        notes: str = "",
        repeat: str = "",
        calendar: str = "",
    ) -> str:
        """Add an event; nobody is invited. Dates alone make it all day. repeat is an RRULE."""
        if not title.strip():
            raise InputError("Give the event a title.")
        first, last = self._span(start, end, _USUAL_LENGTH)
        # The same in a second try, so that the event cannot be added twice.
        uid = context.memory.record.keyed_hash(str(context.run.id), title, start, calendar).hex()
        words = (storable(each).strip() for each in (place, notes, repeat))
        text = new_event(uid, storable(title).strip(), first, last, *words)
        name = self.agenda.add(uid, text, calendar)
        return f"Added to {name}. {self._as_it_stands(first, last)}"

    def calendar_change(
        self,
        action: Literal["move", "cancel"],
        title: str,
        start: str,
        version: str,
        new_start: str = "",
        new_end: str = "",
        whole_series: bool = False,
    ) -> str:
        """Move or cancel one occurrence, named by its title, start and version in calendar_read."""
        found = self.agenda.find(title, self._moment(start), version.strip())
        if action == "cancel":
            self.agenda.cancel(found, whole_series=whole_series)
            is_one = found.repeats and not whole_series
            return "That one occurrence is cancelled." if is_one else "It is cancelled."
        length = found.at.end - found.at.start
        if found.at.all_day and isinstance(self._moment(new_start), datetime):
            length = _USUAL_LENGTH
        elif not (found.at.all_day or new_end or isinstance(self._moment(new_start), datetime)):
            new_start = f"{new_start.strip()}T{found.at.start:%H:%M}"
        first, last = self._span(new_start, new_end, length)
        self.agenda.move(found, first, last, whole_series=whole_series)
        return f"Moved. {self._as_it_stands(first, last)}"

    def _as_it_stands(self, start: date, end: date) -> str:
        """What the server now has at that time, which shows any clash and the new version."""
        begins, ends = (in_zone(each, self.agenda.zone) for each in (start, end))
        ends = min(max(ends, begins + timedelta(minutes=1)), begins + _DAY)
        lines = map(_line, self.agenda.between(begins, ends).appointments)
        return "\n".join(["At that time there is now:", *lines])

    def _span(self, start: str, end: str, length: timedelta) -> tuple[date, date]:
        """The start, and the end as iCalendar has it: after a whole day's last."""
        first = self._moment(start)
        is_timed = isinstance(first, datetime)
        if not end:
            return first, first + (length if is_timed else max(length, _DAY))
        last = self._moment(end)
        if is_timed != isinstance(last, datetime):
            raise InputError("Give a time for both start and end, or for neither.")
        if last < first:
            raise InputError("It would end before it starts.")
        return first, last if is_timed else last + _DAY

    def _moment(self, text: str) -> date:
        try:
            moment = datetime.fromisoformat(text := text.strip())
        except ValueError:
            raise InputError(f"{text[:40]!r} is not like 2031-06-14 or 2031-06-14T09:00.") from None
        return (
            moment.date() if len(text) <= len("2031-06-14") else in_zone(moment, self.agenda.zone)
        )


def _line(each: Appointment) -> str:
    parts = [each.at.when, " ".join(each.at.title.split()), f"in {each.calendar}"]
    parts += (f"{x}: {one_line(y, _FIELD_CHARS)}" for x, y in particulars(each.at.entry) if y)
    if each.repeats:
        parts.append("repeats")
    if each.declined:
        parts.append("declined")
    return " | ".join([*parts, f"version {each.version}" if each.version else "read-only"])


def _objection_to_changing(context: ToolContext, arguments: Arguments) -> Objection:
    return Objection("It changes an event, and the server may tell its guests.", each_time=True)
