"""Tells what an event is by its content, and turns it into fragments."""

import asyncio
import json
from typing import Literal

from ...config.errors import InputError
from ...config.settings import Settings
from ...memory.documents.received import pages_in
from ...models.speech import is_recording, transcribe
from ...tools.images.pictures import is_image
from .event import TEXT_CHARS, Fragment, LifeEvent, Unreadable, check_size
from .notes import note_fragments

Form = Literal["note", "calendar", "audio", "screenshot", "document"]

_DOCUMENTS = (".pdf", ".docx", ".html", ".htm")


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
