"""Reads the text file of a WhatsApp chat, from Android or iOS."""

import re
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from functools import cached_property
from itertools import islice
from pathlib import Path

from ...config.limits import IMPORT_LINE_CHARS
from .base import MEDIA, SYSTEM, DateOrder, ImportedMessage, Importer, TextIds, label
from .json_stream import is_json
from .times import AmbiguousDate, DateOrderNeeded

DATE = r"\d{1,4}[./-] ?\d{1,2}[./-] ?\d{1,4}"
CLOCK = r"\d{1,2}(?:[:.]| h )\d\d(?:[:.]\d\d)?"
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


# Each part of the day, with the first of the twelve hours that it may mean.
_PARTS_OF_DAY = {
    **dict.fromkeys(["am", "vorm", "morgens", "fm", "ap", "öö", "ص", "дп", "오전", "午前"], 0),
    **dict.fromkeys(["上午", "凌晨", "清晨", "早上", "damadrugada", "damanhã", "pagi"], 0),
    **dict.fromkeys(["pm", "nachm", "abends", "em", "ip", "ös", "م", "пп", "오후", "午後"], 12),
    **dict.fromkeys(["下午", "傍晚", "晚上", "datarde", "danoite", "sore"], 12),
    **{"inthemorning": 0, "intheevening": 12, "mittags": 11, "中午": 11, "meiodia": 11},
    **{"intheafternoon": 12, "nachts": 18, "atnight": 18, "meianoite": 18},
}
_JOINING_WORDS = ("", "klo", "kl", "à", "às", "at", "um", "om", "uhr", "г", "в", "h")
_NAMES = {"dmy": "day", "mdy": "month", "ymd": "year"}


def style_of(start: str) -> re.Pattern[str] | None:
    """How the text's messages begin, if it is a chat."""
    lines = [line for line in start.splitlines() if line.strip()]
    style = next((each for line in lines[:3] for each in _STYLES if each.match(line)), None)
    headers = filter(None, map(style.match, lines)) if style else ()
    named = list(filter(None, (_SPEAKER.match(each.string, each.end()) for each in headers)))
    return style if named and not any(_LOG_LEVEL.search(each[1]) for each in named) else None


class WhatsApp(Importer):
    format = "WhatsApp"
    names_people = True
    comes_with_files = True
    has_stable_chat_ids = False

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        is_note = path.suffix.lower() in (".md", ".markdown")
        return not (is_note or is_json(path, start)) and bool(style_of(start))

    def read(self) -> Iterator[ImportedMessage]:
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
            time = datetime.combine(dates[header["date"]], clock, self.options.zone)
            if minute != (minute := f"{time:%Y%m%d%H%M}"):
                ids = TextIds()
            text = text.translate(_UNMARKED).strip()
            role = "user" if self.options.is_me(speaker) else "other"
            own_id = f"{minute}-{ids.next(text)}"
            yield ImportedMessage(title, self.titled(title), own_id, time, speaker, role, text)

    def _messages(self) -> Iterator[tuple[int, re.Match[str], str, str]]:
        style = style_of(self.file.start)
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
            return read_dates(written, self.options.date_order)
        except AmbiguousDate as error:
            raise DateOrderNeeded(f"{self.file.path}: {error}") from None

    def _title(self) -> str:
        """The chat's name. iOS calls every file _chat.txt, and names the archive around it."""
        path = self.file.path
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
    """Whether it is WhatsApp's own notice. On iOS those have a speaker and a direction mark."""
    return bool(_NOTICE.match(text)) or (text[:1] == "\u200e" and bool(text.strip(_MARKS)))


def read_clock(clock: str, *words: str) -> time:
    """A time of day. `words` stand before and after it, as in 2:30 PM or 下午2:30."""
    hour, minute, second = [*map(int, re.findall(r"\d+", clock)), 0][:3]
    for word in words:
        if (letters := "".join(filter(str.isalpha, word.lower()))) in _PARTS_OF_DAY:
            first = _PARTS_OF_DAY[letters]
            hour = (first + (hour - first) % 12) % 24 if hour <= 12 else hour
        elif letters not in _JOINING_WORDS:
            raise ValueError(f"{word.strip()!r} is unknown. Export it with a 24-hour clock")
    return time(hour, minute, second)


def read_dates(written: Collection[str], stated: DateOrder | None) -> dict[str, date]:
    """All of a file's dates, in the one order that fits them all.

    WhatsApp writes them as the phone's region does, and does not say which that is.
    """
    readings = {order: found for order in _NAMES if (found := _read_all(written, order))}
    if stated and stated in readings:
        return readings[stated]
    if not readings:
        odd = [each for each in written if not any(_read_all([each], way) for way in _NAMES)]
        raise ValueError(f"{odd[0]!r} is not a date" if odd else "day and month change places")
    if all("." in each for each in written) and "dmy" in readings:
        readings.pop("mdy", None)  # No region puts the month first between dots.
    # 15/03/24 fits a year-first order too, but then the next day comes a year later.
    if len(readings) > 1 and "ymd" in readings:
        spans = {order: max(each.values()) - min(each.values()) for order, each in readings.items()}
        if spans.pop("ymd") >= min(spans.values()):
            del readings["ymd"]
    first, *others = readings.values()
    for each in written:
        if any(other[each] != first[each] for other in others):
            ways = " or ".join(f"the {_NAMES[order]} ({order})" for order in readings)
            raise AmbiguousDate(f"a date like {each} could start with {ways}")
    return first


def _read_all(written: Collection[str], order: str) -> dict[str, date] | None:
    found = {}
    for each in written:
        fields = dict(zip(order, re.findall(r"\d+", each), strict=True))
        year = int(fields["y"])
        # Two digits are of this century, and Thai phones count from 543 BC.
        year += 2000 if len(fields["y"]) == 2 else -543 if year > 2500 else 0
        try:
            found[each] = date(year, int(fields["m"]), int(fields["d"]))
        except ValueError:
            return None
        if not 2000 <= year < 2100:
            return None
    return found
