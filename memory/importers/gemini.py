"""Reads Gemini's activity in a Google Takeout, as JSON or as HTML."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from html import escape
from pathlib import Path
from typing import Any

from ...config.limits import IMPORT_LINE_CHARS
from ..reading.text import read_html
from .base import MEDIA, ImportedMessage, Importer, TextIds, label
from .input_files import InputFile, refusal
from .locale_times import month_named, read_clock
from .times import ZONE_HOURS

_PRODUCT = re.compile(r"\b(Gemini|Bard)")
_CONVERSATION = re.compile(r"gemini\.google\.com/(?:u/\d+/)?(?:app|gem/\w+)/(?:c_)?(\w+)")
# Each language has its own word for "Prompted", which ends with a colon or a no-break space.
_PREFIX = re.compile(r"Prompted\s|[^:：\xa0\n]{1,40}(?:[:：]\s?|\xa0)")
_TITLE = re.compile(r"""mdl-typography--title["']>([^<]*)""")
_STYLE_CHARS = 1_000_000
_CARD = re.compile(r"""<div (?=class=["']outer-cell)""")
_CHUNK_CHARS, _TAG_CHARS = 1 << 20, 200
_STAMP = re.compile(
    r"(?P<date>[^:]{0,30}\d{4}[^:]{0,20}?)(?P<clock>(?<!\d)\d{1,2}[:.]\d\d[:.]\d\d)"
    r"(?P<after>\D{0,12}?)\s(?P<zone>[^\W\d]{1,6})(?P<offset>[+−-]\d\d?(:\d\d)?)?"
)
_FILES_LINE = re.compile(r"Attached \d+ files?\.|\d+ generated images?\.")


@dataclass
class _Activity:
    time: datetime
    title: str
    answer: str
    links: str


class Gemini(Importer):
    """A list of prompts with their answers, newest first.

    Those that name no conversation make a thread for each day.
    """

    format = "Gemini"

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return "time" in fields and bool(_PRODUCT.search(str(fields.get("header"))))

    def export_folder(self) -> Path | None:
        folder = self.file.path.parent
        return folder if _PRODUCT.search(folder.name) else None

    def read(self) -> Iterator[ImportedMessage]:
        found = [*self._activities()][::-1]
        found.sort(key=lambda each: each.time)
        prefix, ids, titles = _usual_prefix(found), TextIds(), dict[str, str]()
        for each in found:
            start = _PREFIX.match(each.title)
            is_prompt = start and start[0].strip() in (prefix, "Prompted")
            if not (is_prompt or each.answer):
                self.leave_out(label(each.title)[:80], "activities that are no prompts")
                continue
            prompt = each.title[start.end() if start and is_prompt else 0 :].strip()
            time = each.time.astimezone(UTC).replace(microsecond=0)
            link = _CONVERSATION.search(each.links)
            chat = link[1] if link else f"{time:%Y-%m-%d}"
            thread = titles.setdefault(chat, self.titled(label(prompt)[:60] if link else chat))
            key = ids.next(time.isoformat())
            yield ImportedMessage(chat, thread, key, time, "user", "user", prompt)
            if each.answer:
                role = "assistant"
                yield ImportedMessage(chat, thread, f"{key}-a", time, role, role, each.answer)

    def _activities(self) -> Iterator[_Activity]:
        with self.json() as stream:
            for each in stream.records():
                if not _PRODUCT.search(each["header"]):
                    self.skipped["activities in other products"] += 1
                    continue
                self.skipped[MEDIA] += len(each.get("attachedFiles") or ())
                answer = "".join(item["html"] for item in each.get("safeHtmlItem") or ())
                # A canvas is written under the title, as the names of attached files are.
                notes = (note["name"] for note in each.get("subtitles") or ())
                canvas = (x for x in notes if not (_FILES_LINE.match(x) or x.startswith("-")))
                text = "\n\n".join([self._answer(answer), *canvas]).strip()
                links = f"{each.get('titleUrl')} {each.get('details')}"
                yield _Activity(self.time(each["time"]), each["title"].strip(), text, links)

    def _answer(self, markup: str) -> str:
        content = read_html(markup)
        self.skipped[MEDIA] += sum(content.left_out.values())
        return content.text.strip()


def _usual_prefix(found: list[_Activity]) -> str | None:
    """What the titles of most answered activities start with."""
    answered = [each.title for each in found if each.answer]
    starts = Counter(start[0].strip() for start in map(_PREFIX.match, answered) if start)
    usual = (x for x, count in starts.items() if count > 1 and count * 2 > len(answered))
    return next(usual, None)


class GeminiHtml(Gemini):
    """MyActivity.html, which Takeout writes unless JSON is chosen."""

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        return start.lstrip().startswith("<")

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return False

    @classmethod
    def confirms(cls, file: InputFile) -> bool:
        with file.open_text("replace") as text:
            title = _TITLE.search(text.read(_STYLE_CHARS))  # A long style sheet comes first.
        return bool(title and _PRODUCT.search(title[1]))

    def _activities(self) -> Iterator[_Activity]:
        for card in self._cards():
            cell = card.find_class("content-cell")[0]
            lines, answer = _lines_and_rest(cell)
            times = ((at, self._stamp(lines[at])) for at in reversed(range(1, len(lines))))
            at, time = next((each for each in times if each[1]), (0, None))
            if not time:
                cause = f"{label(lines[-1])[:60]!r} is no date. Export the activity as JSON"
                self.leave_out(label(lines[0])[:80], "activities without a date", cause)
                continue
            files = next((x for x in range(1, at) if _FILES_LINE.match(lines[x])), at)
            self.skipped[MEDIA] += sum(line.startswith("-") for line in lines[files:at])
            answer = "<br>".join([*map(escape, lines[at + 1 :]), answer])
            # An answer may quote the address of another conversation.
            links = card.xpath("(.//a[not(ancestor::p or ancestor::li)])/@href")
            yield _Activity(
                time, "\n".join(lines[:files]).strip(), self._answer(answer), " ".join(links)
            )

    def _cards(self) -> Iterator[Any]:
        """Each activity's element. The page is never held whole."""
        from lxml import html

        def parsed(parts: list[str]) -> Any:
            parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
            return html.document_fromstring("".join(parts).encode(), parser)

        parts, size, is_card, rest = [], 0, False, ""
        with self.text() as file:
            while chunk := file.read(_CHUNK_CHARS):
                *ended, rest = _CARD.split(rest + chunk)
                for each in ended:
                    if is_card:
                        yield parsed([*parts, each])
                    parts, size, is_card = ["<div "], 0, True
                parts.append(rest[:-_TAG_CHARS])
                rest = rest[-_TAG_CHARS:]  # The next card's tag may have begun.
                if (size := size + len(parts[-1])) > IMPORT_LINE_CHARS:
                    problem = f"holds an activity longer than {IMPORT_LINE_CHARS:,} characters"
                    raise refusal(self.file.path, problem)
        if "</html>" not in rest.lower():
            raise refusal(self.file.path, "is cut off. Download it again")
        yield parsed([*parts, rest])

    def _stamp(self, line: str) -> datetime | None:
        """The time in a line such as "Mar 15, 2026, 2:30:00 PM CET", in any language."""
        if not (found := _STAMP.fullmatch(line.strip())):
            return None
        numbers = re.findall(r"\d+", found["date"])
        with suppress(ValueError):
            if len(numbers) == 2:
                day, year = sorted(map(int, numbers))
                month = month_named(re.sub(r"\d", " ", found["date"])) or 0
            else:
                year, month, day = map(int, numbers if len(numbers[0]) == 4 else numbers[::-1])
            before = re.split(r"\d", found["date"])[-1]
            clock = read_clock(found["clock"], before, found["after"])
            zone = self._zone(found["zone"], found["offset"], year)
            return datetime.combine(date(year, month, day), clock, zone)
        return None

    def _zone(self, name: str, offset: str | None, year: int) -> tzinfo:
        """Takeout names the offset of the day of the export, whatever the activity's season."""
        if offset:
            hours, _, minutes = offset[1:].partition(":")
            size = timedelta(hours=int(hours), minutes=int(minutes or 0))
            return timezone(size if offset[0] == "+" else -size)
        for season in (datetime(year, month, 1, tzinfo=self.options.zone) for month in (1, 7)):
            if season.tzname() == name:
                return timezone(season.utcoffset() or timedelta())
        hours = ZONE_HOURS.get(name)
        return self.options.zone if hours is None else timezone(timedelta(hours=hours))


def _lines_and_rest(cell: Any) -> tuple[list[str], str]:
    """A cell's lines before its first block, and the markup from there on."""
    from lxml import html

    lines = [cell.text or ""]
    for at, child in enumerate(cell):
        if child.tag not in ("br", "a"):
            return lines, "".join(str(html.tostring(each, encoding=str)) for each in cell[at:])
        if child.tag == "br":
            lines.append("")
        lines[-1] += child.text_content() + (child.tail or "")
    return lines if lines[-1] or len(lines) == 1 else lines[:-1], ""
