"""Tells what an event is by its content, and turns it into fragments."""

import asyncio
import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from ...config.errors import InputError
from ...config.settings import Settings
from ...memory.documents.loaders import pages_in
from ...memory.passed_on import FIRST_PERSON, IN_QUOTES, marked_lines
from ...models.speech import is_recording, transcribe
from ...tools.images.store import is_image
from .event import TEXT_CHARS, Fragment, LifeEvent, Unreadable, check_size

Form = Literal["note", "calendar", "audio", "screenshot", "document"]

_JOINED_CHARS = 300
# A line of a pasted chat, with or without its time.
_SPEAKER = re.compile(r"\W*(?:\d[\d/.:, ]{3,22}(?:[AP]M)?\W+)?(?:[^\W\d][\w.'-]* ?){1,3}\**: ")
_DOCUMENTS = (".pdf", ".docx", ".html", ".htm")


def note_fragments(text: str) -> Iterator[Fragment]:
    """Cut a note up. Places count lines as RFC 5147 does: `line=0,3` is the first three."""
    for foreign, run in groupby(_marked(text.splitlines()), key=lambda each: each[2]):
        lines: list[str] = []
        size = start = stop = 0
        for number, line, _ in run:
            if lines and number > stop and size > _JOINED_CHARS:
                yield Fragment("\n".join(lines), f"line={start},{stop}", foreign)
                lines, size = [], 0
            start, stop, size = start if lines else number, number + 1, size + len(line)
            lines.append(line)
        yield Fragment("\n".join(lines), f"line={start},{stop}", foreign)


def _marked(lines: list[str]) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank, with its number and whether it may be someone else's."""
    for number, line, is_marked in marked_lines(lines):
        speaker = _SPEAKER.match(line[:200])
        cited = [*IN_QUOTES.findall(line), line[speaker.end() :] if speaker else ""]
        yield number, line, is_marked or any(map(FIRST_PERSON.search, cited))


async def read(event: LifeEvent, settings: Settings) -> tuple[Form, list[Fragment]]:
    check_size(event.name, len(event.data))
    if is_recording(event.data) and not is_image(event.data):
        try:
            said = await transcribe(settings, event.data, event.name)
        except InputError:
            raise Unreadable(event.name, "is a recording that is damaged or too long") from None
        form, fragments = "audio", [Fragment(said, "")] if said.strip() else []
    else:
        form, fragments = await asyncio.to_thread(_read, event, settings)
    if not fragments and form != "calendar":
        raise Unreadable(event.name, "holds no words")
    return form, fragments


def _read(event: LifeEvent, settings: Settings) -> tuple[Form, list[Fragment]]:
    name, data = event.name, event.data
    if is_image(data):
        from .screenshots import picture_fragments

        return "screenshot", picture_fragments(name, data, settings.events.ocr_languages)
    if data.startswith((b"%PDF-", b"PK\x03\x04")) or name.lower().endswith(_DOCUMENTS):
        return "document", _pages(name, data)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise Unreadable(name, "is no calendar, picture, recording, document or UTF-8 text")
    if text.lstrip()[:15].upper() == "BEGIN:VCALENDAR":
        from .calendars import calendar_fragments

        return "calendar", calendar_fragments(name, text.lstrip(), settings.zone)
    if len(text) > TEXT_CHARS:
        raise Unreadable(
            name, f"holds more than {TEXT_CHARS:,} characters. Use `everthread import`"
        )
    return "note", list(note_fragments(text))


def _pages(name: str, data: bytes) -> list[Fragment]:
    try:
        pages = pages_in(name, data)
    except InputError:
        raise Unreadable(name, "is a document that is damaged, encrypted or a scan") from None
    return [Fragment(p.text, f"page={p.number}" if p.number else "", True) for p in pages if p.text]
