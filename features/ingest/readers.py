"""Tells what an event is by its content, and turns it into fragments."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from ...config.errors import InputError
from ...config.settings import Settings
from ...memory.passed_on import FIRST_PERSON, IN_QUOTES, marked_lines
from ...memory.reading.content import DocumentContent, UnreadableDocument
from ...memory.reading.pictures import is_image
from ...memory.reading.reader import aread_document
from ...memory.reading.text import decode_text
from ...models.speech import is_recording, transcribe
from .event import TEXT_CHARS, Fragment, LifeEvent, Unreadable, check_size

Form = Literal["note", "calendar", "contacts", "audio", "screenshot", "document"]

_JOINED_CHARS = 300
# A line of a pasted chat, with or without its time.
_SPEAKER = re.compile(r"\W*(?:\d[\d/.:, ]{3,22}(?:[AP]M)?\W+)?(?:[^\W\d][\w.'-]* ?){1,3}\**: ")


@dataclass(frozen=True)
class EventContent:
    """What was read from an event."""

    form: Form
    fragments: list[Fragment]
    document: DocumentContent | None = None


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


async def read(event: LifeEvent, settings: Settings) -> EventContent:
    check_size(event.name, len(event.data))
    try:
        content = await _read(event.name, event.data, settings)
    except UnreadableDocument as error:
        # A library's own words, in brackets, may quote the file.
        raise Unreadable(event.name, error.cause.partition(" (")[0]) from None
    if not content.fragments and content.form != "calendar":
        raise Unreadable(event.name, "holds no words")
    return content


async def _read(name: str, data: bytes, settings: Settings) -> EventContent:
    languages = settings.events.ocr_languages
    if is_image(data):
        from .screenshots import picture_fragments

        return EventContent(
            "screenshot", await asyncio.to_thread(picture_fragments, data, languages)
        )
    if is_recording(data):
        try:
            said = await transcribe(settings, data, name)
        except InputError:
            raise Unreadable(name, "is a recording that is damaged or too long") from None
        return EventContent("audio", [Fragment(said, "")] if said.strip() else [])
    document = await aread_document(name, data, languages, zone=settings.zone)
    if document.format == "text":
        return await asyncio.to_thread(_note, name, data)
    pages = [page for page in document.pages if page.text]
    fragments = [
        Fragment(x.text, f"page={x.number}" if x.number else x.place, x.foreign, x.time)
        for x in pages
    ]
    form = document.format if document.format in ("calendar", "contacts") else "document"
    return EventContent(form, fragments, document)


def _note(name: str, data: bytes) -> EventContent:
    """A note, with its lines as they were, since its fragments link to them by number."""
    if len(text := decode_text(data)) > TEXT_CHARS:
        raise Unreadable(
            name, f"holds more than {TEXT_CHARS:,} characters. Use `everthread import`"
        )
    return EventContent("note", list(note_fragments(text)))
