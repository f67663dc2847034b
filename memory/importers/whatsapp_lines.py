"""Tells which lines of a WhatsApp chat begin a message, and whether a text is such a chat at all.

The file has no escapes: a line of a message may look like the start of the next.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from sys import intern

from ...config.limits import IMPORT_LINE_CHARS
from .base import DateOrder, label
from .input_files import InputFile, refusal
from .locale_times import order_of, read_clock, read_date
from .times import AmbiguousDate

MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff"
UNMARKED = str.maketrans("", "", MARKS)

_BETWEEN = rf"[{MARKS}]? ?[./-][ {MARKS}]?"
_DATE = rf"(?P<date>\d{{1,4}}{_BETWEEN}\d{{1,2}}{_BETWEEN}\d{{1,4}})"
_CLOCK = r"(?P<clock>\d{1,2}(?:[:.]| h )\d\d(?:(?:[:.]| min )\d\d)?)"
_WORDS = r"[^\d\[\]:\n]{0,24}?"
_DATE_FIRST = rf"{_DATE}(?P<before>{_WORDS}){_CLOCK}(?P<after>{_WORDS})"
_CLOCK_FIRST = rf"(?P<before>){_CLOCK}(?P<after>{_WORDS}){_DATE}"
_LEAD = rf"[\s{MARKS}]{{0,8}}"
# iOS, Android, and iOS until 2018. A file keeps to one: the others in it were pasted.
_STYLES = [
    *(re.compile(rf"{_LEAD}\[{_LEAD}{each}\]\s") for each in (_DATE_FIRST, _CLOCK_FIRST)),
    *(re.compile(rf"{_LEAD}{each}\s[-–—]\s") for each in (_DATE_FIRST, _CLOCK_FIRST)),
    re.compile(rf"{_LEAD}(?!\d{{4}}-){_DATE_FIRST}:\s"),
]
# A notice quotes what may hold a colon, as in: Anna changed the subject to "Trip: Rome".
_SPEAKER = re.compile(r'((?:[^:"“„«]|"[^":]*"|[“„«][^:”“»]*[”“»]){1,100}):(?:\s|$)')
_LOG_LEVEL = re.compile(r"\b(DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b")
NOTICE_WORDS = re.compile(
    r"end-to-end encrypt|security code|[Dd]isappearing messages|message timer|Tap to |WhatsApp"
    r"|created (the |this )?group|changed (the subject|th\w+ group|their phone)|invite link"
    r"|^You(['’]re| (were|added|removed|left|joined|pinned|blocked|unblocked))\b| is a contact"
    r"|^\D{1,60} (left|(added|removed) (you|[A-Z~]\D{1,60})|pinned a message)$|\+\d[\d ()-]{7}"
)
_NAMED_SO = re.compile(r"whatsapp|^_chat", re.I)
_LONG_NOTICE_BYTES = 50
_LINES_AHEAD = 20
# Messages are out of order by hours when a phone was offline or changed its zone.
_SLACK = timedelta(days=1)


@dataclass(slots=True)
class Header:
    """A line that starts as a message or a notice does."""

    number: int
    date: str
    clock: tuple[str, str, str]
    speaker: str
    text_at: int
    is_marked: bool
    """Whether its text starts with a direction mark, as iOS's own words do."""
    notice: str
    """Its text, if it has no speaker or is marked."""
    ends_text: bool = True
    """Whether no line of text follows it."""
    time: datetime = datetime.min  # noqa: DTZ901 - a phone's clock has no zone


def style_of(start: str) -> re.Pattern[str] | None:
    """How the text's messages would begin, if it is a chat."""
    lines = islice((line for line in start.splitlines() if line.strip(f" \t{MARKS}")), 3)
    return next((each for line in lines for each in _STYLES if each.match(line)), None)


def numbered_lines(file: InputFile, errors: str = "strict") -> Iterator[tuple[int, str]]:
    with file.open_text(errors) as text:
        for number, line in enumerate(iter(lambda: text.readline(IMPORT_LINE_CHARS), ""), 1):
            if len(line) >= IMPORT_LINE_CHARS:
                problem = f"it is longer than {IMPORT_LINE_CHARS:,} characters"
                raise refusal(f"{file.path}, line {number}", problem)
            yield number, line.removesuffix("\n")


class ChatLines:
    """The lines of one file that start with a date and a time."""

    def __init__(self, file: InputFile) -> None:
        style = style_of(file.start)
        assert style
        self._file, self.is_ios = file, style in _STYLES[:2] or style is _STYLES[-1]
        self.has_preamble = False
        self.placeholders = Counter[str]()
        """How often each text between angle brackets is a message's first line."""
        self._headers: list[Header] = []
        for number, line in numbered_lines(file, "replace"):
            if found := style.match(line):
                self._headers.append(self._header(number, found))
            elif not self._headers:
                self.has_preamble = self.has_preamble or bool(line.strip(f" \t{MARKS}"))
            elif line.strip():
                self._headers[-1].ends_text = False
        self.speakers = Counter(each.speaker for each in self._headers if each.speaker)
        self._names = {word for name in self.speakers for word in name.split()[:1]}

    def is_chat(self) -> bool:
        """Whether all of it reads as a chat, and not as a diary, a timetable or a log."""
        path, said = self._file.path, self.speakers.total()
        if said and (_NAMED_SO.search(path.name) or _NAMED_SO.search(path.parent.name)):
            return True
        levels = sum(count for name, count in self.speakers.items() if _LOG_LEVEL.search(name))
        if not said or self.has_preamble or levels * 2 > said:
            return False
        try:
            dated = self._dated("dmy" if read_date(self._headers[0].date, "dmy") else "mdy", False)
        except AmbiguousDate:
            dated = self._dated("ymd", False)
        except ValueError:
            return False
        in_place = list(self._in_place(dated))
        speakers = [each.speaker for each in in_place if each.speaker]
        odd = sum(not (each.speaker or self._is_like_a_notice(each)) for each in in_place)
        nobody_answers = len(speakers) > 3 and len(set(speakers)) == len(speakers)
        # A timetable has as many labels as a chat has turns; a chat has notices in any language.
        has_turns = len(set(speakers)) > 1 and len(speakers) >= 2 * len(set(speakers))
        return not nobody_answers and odd * (3 if has_turns else 20) <= len(speakers)

    def starts(self, stated: DateOrder | None) -> list[Header]:
        """The headers that truly begin a message or a notice, with their times."""
        found: list[Header] = []
        first_said = next(each.number for each in self._headers if each.speaker)
        for each in reversed(list(self._in_place(self._dated(stated, True)))):
            is_last = not found and not self._is_like_a_notice(each)
            next_number = found[-1].number if found else None
            # No text follows a notice. If some does, both are lines of a message.
            is_notice = not is_last and each.ends_text and self._next_after(each) == next_number
            if each.speaker or is_notice or each.number < first_said:
                found.append(each)
        return found[::-1]

    @property
    def group(self) -> str | None:
        """The name under which iOS writes a group's notices."""
        first = self._headers[0]
        is_silent = all(x.is_marked for x in self._headers if x.speaker == first.speaker)
        return first.speaker if is_silent and self.is_opening_notice(first) else None

    def is_opening_notice(self, header: Header) -> bool:
        """Whether it is the long notice on encryption, in any language, that opens a chat."""
        return header is self._headers[0] and len(header.notice.encode()) >= _LONG_NOTICE_BYTES

    def _next_after(self, header: Header) -> int | None:
        at = bisect_right(self._headers, header.number, key=lambda each: each.number)
        return self._headers[at].number if at < len(self._headers) else None

    def _header(self, number: int, found: re.Match[str]) -> Header:
        named = _SPEAKER.match(found.string, found.end())
        at = named.end() if named else found.end()
        text = found.string[at : at + 200]
        if re.fullmatch(r"<[^<>/=]{2,40}>", text):
            self.placeholders[text] += 1
        is_marked = self.is_ios and text.startswith("\u200e")
        clock = intern(found["clock"]), intern(found["before"]), intern(found["after"])
        speaker, notice = _name(named[1]) if named else "", text if is_marked or not named else ""
        written = intern(found["date"].translate(UNMARKED))
        return Header(number, written, clock, speaker, at, is_marked, notice)

    def _is_like_a_notice(self, header: Header) -> bool:
        text = header.notice
        return (
            self.is_opening_notice(header)
            or "\u200e" in text
            or bool(NOTICE_WORDS.search(text))
            or not self._names.isdisjoint(text.translate(UNMARKED).replace(".", " ").split())
        )

    def _dated(self, stated: DateOrder | None, strictly: bool) -> list[Header]:
        """The headers that are written as the file's own are, each with its time."""
        first = self._headers[0]
        shape = _shape(first.date, first.clock[1])
        alike = [x for x in self._headers if x.speaker or _shape(x.date, x.clock[1]) == shape]
        telling = Counter(each.date for each in alike if each.speaker or each is first)
        order = order_of(telling, stated)
        days = {each: read_date(each, order) for each in {x.date for x in alike}}
        misfits = [each for each in alike if each.speaker and not days[each.date]]
        if strictly and len(misfits) > max(_LINES_AHEAD, len(alike) // 20):
            problem = f"{misfits[0].date!r} does not fit the order of the file's other dates"
            raise refusal(f"{self._file.path}, line {misfits[0].number}", problem)
        # Words that stand beside a 24-hour clock say nothing of the hour.
        idle = {x.clock[1:] for x in alike if int(re.split(r"\D", x.clock[0])[0]) > 12}
        found = []
        for each in alike:
            clock = each.clock[:1] if each.clock[1:] in idle else each.clock
            try:
                if day := days[each.date]:
                    each.time = datetime.combine(day, read_clock(*clock))
                    found.append(each)
            except ValueError as error:
                if strictly and (each is first or self.speakers[each.speaker] > 1):
                    where = f"{self._file.path}, line {each.number}"
                    raise refusal(where, f"its time cannot be read: {error}") from None
        return found

    def _in_place(self, dated: list[Header]) -> Iterator[Header]:
        """Those that are not out of the chat's order, as the lines of a timetable in it are."""
        seen, last = set[str](), None
        for at, each in enumerate(dated):
            if last and each.speaker not in seen:
                slack = _SLACK if each.speaker or self._is_like_a_notice(each) else timedelta()
                ahead = (x.time for x in dated[at + 1 : at + _LINES_AHEAD] if x.speaker)
                if any(last <= time < each.time - slack for time in ahead):
                    continue
                if not each.speaker and each.time < last - slack:
                    continue
            if each.speaker:
                seen.add(each.speaker)
                last = each.time
            yield each


@lru_cache(maxsize=1024)
def _name(written: str) -> str:
    return label(written.translate(UNMARKED)).lstrip("~ ")


@lru_cache(maxsize=1024)
def _shape(written: str, before: str) -> tuple[str, bool]:
    """How a date is written, whatever its numbers are, and whether a comma follows it."""
    return re.sub(r"\d{1,2}", "0", written), "," in before
