"""Reads the text file of a WhatsApp chat, from Android or iOS."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property
from itertools import islice

from ...config.limits import IMPORT_LINE_CHARS
from .source import MEDIA, SYSTEM, Line, Source, TextIds, label
from .times import AmbiguousDate
from .whatsapp_dates import CLOCK, DATE, read_clock, read_dates

_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff"
_UNMARKED = str.maketrans("", "", _MARKS)
_WORDS = r"[^\d\[\]:\n]{0,20}?"
_STAMP = rf"(?P<date>{DATE})(?P<before>{_WORDS})(?P<clock>{CLOCK})(?P<after>{_WORDS})"
_LEAD = rf"[\s{_MARKS}]{{0,8}}"
# iOS, Android, and what WhatsApp Web copies. A file keeps to one: the others in it were pasted.
_STYLES = [
    re.compile(rf"{_LEAD}\[{_LEAD}{_STAMP}\]\s"),
    re.compile(rf"{_LEAD}{_STAMP}\s[-–—]\s"),
    re.compile(rf"{_LEAD}\[(?P<before>)(?P<clock>{CLOCK})(?P<after>{_WORDS})(?P<date>{DATE})\]\s"),
]
# A notice quotes what may hold a colon, as in: Anna changed the subject to "Trip: Rome".
_SPEAKER = re.compile(r'((?:[^:"“„«]|"[^":]*"|[“„«][^:”“»]*[”“»]){1,100}):(?:\s|$)')
_LOG_LEVEL = re.compile(r"\b(DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b")
_NOTICE = re.compile(
    r"(This message was deleted|You deleted this message|null|Missed (voice|video) call)\.?$"
    r"|Messages (and calls|to this \w+) are (now secured with )?end-to-end encrypt"
    r"|(Данное сообщение удалено|Вы удалили (данное|это) сообщение)\.?$"
)
_MEDIA = re.compile(
    r"\s?<(attached: [^<>]+|Media omitted|Без медиафайлов|Medien ausgeschlossen|Médias omis"
    r"|Multimedia omitido|Mídia oculta|Arquivo de mídia oculto|Media omessi|Media weggelaten)>"
    r"|^\S+\.\w{2,5} \((file attached|файл добавлен|Datei angehängt|archivo adjunto)\)"
    r"|^(IMG|VID|PTT|AUD|STK|DOC)-\d{8}-WA\d+\.\w* \(.{1,30}\)"
    r"|^(image|video|audio|sticker|GIF|document) omitted$"
    # iOS puts a direction mark before its own words, in any language.
    r"|\u200e<[^<>\n]+: [^<>\n]+>|\u200e[^\u200e\n]{1,40} omitted$"
)
_EDITED = re.compile(r"\s?(\u200e<[^<>\n]+>|<(This message was edited|Сообщение изменено)>)$")
_FILE_NAME = re.compile(
    r"(?:.*?WhatsApp(?:[ -]Chat)?(?: (?:with|mit|con|com|avec|met|с|-))? )?(.+?)(?: ?\(\d+\))?",
    re.I,
)


def style_of(start: str) -> re.Pattern[str] | None:
    """How the text's messages begin, if it is a chat."""
    lines = [line for line in start.splitlines() if line.strip()]
    style = next((each for line in lines[:3] for each in _STYLES if each.match(line)), None)
    headers = filter(None, map(style.match, lines)) if style else ()
    named = list(filter(None, (_SPEAKER.match(each.string, each.end()) for each in headers)))
    return style if named and not any(_LOG_LEVEL.search(each[1]) for each in named) else None


class WhatsApp(Source):
    format = "WhatsApp"
    names_people = True
    chat_ids_last = False

    def read(self) -> Iterator[Line]:
        dates, title, ids, minute = self._dates, self._title(), TextIds(), ""
        for number, header, speaker, written in self._messages():
            text = _EDITED.sub("", _MEDIA.sub("", written)).strip()
            if not speaker or _is_notice(text):
                self.skipped[SYSTEM] += 1
                continue
            if written.strip() and not text.strip(_MARKS):
                self.skipped[MEDIA] += 1
                continue
            try:
                clock = read_clock(header["clock"], header["before"], header["after"])
            except ValueError as error:
                raise self.fault(number, f"its time cannot be read: {error}") from None
            time = datetime.combine(dates[header["date"]], clock, self.choices.zone)
            if minute != (minute := f"{time:%Y%m%d%H%M}"):
                ids = TextIds()
            text = text.translate(_UNMARKED).strip()
            role = "user" if self.choices.is_me(speaker) else "other"
            own_id = f"{minute}-{ids.next(text)}"
            yield Line(title, self.titled(title), own_id, time, speaker, role, text)

    def _messages(self) -> Iterator[tuple[int, re.Match[str], str, str]]:
        style = style_of(self.entry.start)
        assert style
        start, header, parts, size = 0, None, [], 0
        with self.text() as file:
            for number, line in enumerate(iter(lambda: file.readline(IMPORT_LINE_CHARS), ""), 1):
                if found := style.match(line):
                    if header:
                        yield start, header, *_split(parts)
                    start, header, parts, size = number, found, [], 0
                if (size := size + len(line)) >= IMPORT_LINE_CHARS:
                    raise self.fault(start, f"it is longer than {IMPORT_LINE_CHARS:,} characters")
                parts.append(line[found.end() if found else 0 :].rstrip())
        if header:
            yield start, header, *_split(parts)

    @cached_property
    def _dates(self) -> dict[str, date]:
        written = dict.fromkeys(header["date"] for _, header, _, _ in self._messages())
        try:
            return read_dates(written, self.choices.date_order)
        except AmbiguousDate as error:
            raise error.question(self.entry.path) from None

    def _title(self) -> str:
        """iOS calls every file _chat.txt, and names the chat in the archive around it."""
        path = self.entry.path
        if not path.stem.startswith("_chat"):
            name = path.stem
        elif "whatsapp" in path.parent.name.lower():
            name = path.parent.name.removesuffix(".zip")
        else:
            speakers = {speaker for _, _, speaker, _ in islice(self._messages(), 50)}
            name = ", ".join(sorted(speakers - {""})[:4])
        match = _FILE_NAME.fullmatch(label(name.translate(_UNMARKED)))
        return match[1] if match else "chat"


def _split(parts: list[str]) -> tuple[str, str]:
    """The speaker, who is empty for a notice, and the text."""
    if not (named := _SPEAKER.match(parts[0])):
        return "", ""
    speaker = label(named[1].translate(_UNMARKED)).lstrip("~ ")
    return speaker, "\n".join([parts[0][named.end() :], *parts[1:]]).rstrip()


def _is_notice(text: str) -> bool:
    """iOS gives notices a speaker, and begins them with a direction mark."""
    return bool(_NOTICE.match(text)) or (text[:1] == "\u200e" and bool(text.strip(_MARKS)))
