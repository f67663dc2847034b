"""Tells a history's format by its content."""

import re
from typing import Any

from ...config.errors import InputError
from .chatgpt import ChatGpt
from .claude import Claude
from .claude_code import ClaudeCode
from .entries import InputFile, refusal
from .json_stream import JsonStream
from .jsonl import JsonLines
from .openai_lists import OpenAiLists
from .source import Source
from .telegram import Telegram
from .telegram_html import TelegramHtml
from .whatsapp import WhatsApp, style_of

_LINES = (".jsonl", ".ndjson")
_JSON = re.compile(r'\s*(\[\s*)*\{\s*"')
_TELEGRAM_PAGE = re.compile(r"""class=["']?history\b.*?class=["']message (default|service)""", re.S)
_TELLING_KEYS: dict[str, type[Source]] = {
    "mapping": ChatGpt,
    "chat_messages": Claude,
    **dict.fromkeys(["chats", "left_chats", "personal_information"], Telegram),
    **dict.fromkeys(["parentUuid", "leafUuid", "isSnapshotUpdate", "sessionId"], ClaudeCode),
}


def is_json(entry: InputFile) -> bool:
    return bool(_JSON.match(entry.start)) or entry.path.suffix.lower() in (".json", *_LINES)


def reader_of(entry: InputFile) -> type[Source] | None:
    if is_json(entry):
        return _json_reader(entry)
    start = entry.start
    if "page_wrap" in start and _TELEGRAM_PAGE.search(start):
        return TelegramHtml
    is_note = entry.path.suffix.lower() in (".md", ".markdown")
    return WhatsApp if not is_note and style_of(start) else None


def _json_reader(entry: InputFile) -> type[Source] | None:
    by_name = entry.path.suffix.lower() in _LINES
    fields: dict[str, Any] = {}
    try:
        with entry.open_text("replace") as file:
            found = _first_object(JsonStream(file, entry.path), fields)
    except InputError:
        if by_name or "speaker" in fields:  # Its own reader says more about the line.
            return JsonLines
        raise
    names = {key.strip().lower() for key in fields}
    if "data_files" in names:
        raise refusal(
            entry.path,
            "is only the manifest of a Claude export. Open it, download the conversations ZIP "
            "from the link in it, and import that",
        )
    if "speaker" in names and "text" in names:
        return JsonLines
    if found is None and {"role", "content"} <= fields.keys():
        return OpenAiLists
    if "type" in fields and '"parentUuid"' in entry.start:
        return ClaudeCode
    return found or (JsonLines if by_name or "speaker" in names else None)


def _first_object(stream: JsonStream, fields: dict[str, Any]) -> type[Source] | None:
    """Reads its keys into `fields`, until one of them tells the format."""
    for _ in range(2):
        if stream.peek() == "[" and next(stream.elements(), "empty"):
            return None
    if stream.peek() != "{":
        stream.value()
        return None
    found = None
    for key in stream.keys():  # noqa: SIM118
        if key == "messages" and stream.peek() == "[":
            first = {} if next(stream.elements(), "empty") else stream.value()
            keys = first.keys() if isinstance(first, dict) else set()
            is_telegram = "date" in keys or (not keys and "type" in fields)
            return OpenAiLists if "role" in keys else Telegram if is_telegram else None
        # A history of the owner's own may have a field called sessionId too.
        if (found := _TELLING_KEYS.get(key, found)) not in (None, ClaudeCode):
            return found
        fields[key] = stream.value()
    return found if "type" in fields else None
