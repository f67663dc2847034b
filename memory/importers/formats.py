"""The table of importers, and how a file's format is told by its content."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from ...config.errors import InputError
from ...config.plugins import resolve
from .base import Importer
from .chatgpt import ChatGpt
from .claude import Claude
from .claude_code import ClaudeCode
from .codex import Codex
from .discord import DiscordExporter, DiscordPackage
from .gemini import Gemini, GeminiHtml
from .homes.hermes import Hermes
from .homes.openclaw import OpenClaw
from .imessage import AppleMessages
from .input_files import InputFile, refusal
from .json_stream import LINES_SUFFIXES, JsonStream, is_json
from .jsonl import JsonLines
from .messenger import Messenger
from .openai_lists import OpenAiLists
from .slack import Slack
from .telegram import Telegram, TelegramHtml
from .whatsapp import WhatsApp

IMPORTERS: tuple[type[Importer], ...] = (
    TelegramHtml,
    WhatsApp,
    GeminiHtml,
    Gemini,
    Codex,
    Slack,
    DiscordPackage,
    DiscordExporter,
    Messenger,
    AppleMessages,
    OpenClaw,
    Hermes,
)
"""Each is asked in turn whether it recognizes a file."""
# The JSON formats below are told apart in one pass, as a file's first object may be huge.
_JSON_KEYS: dict[str, type[Importer]] = {
    "mapping": ChatGpt,
    "chat_messages": Claude,
    **dict.fromkeys(["chats", "left_chats", "personal_information"], Telegram),
    **dict.fromkeys(["parentUuid", "leafUuid", "isSnapshotUpdate", "sessionId"], ClaudeCode),
}


def all_importers() -> list[type[Importer]]:
    """Those that packages offer by entry point, which are asked first, then the built-in ones."""
    names = sorted(entry_points(group="everthread.importers").names)
    return [*(resolve(name, "importers", {}) for name in names), *IMPORTERS]


def importer_for(
    file: InputFile, importers: Sequence[type[Importer]] = IMPORTERS
) -> type[Importer] | None:
    """The importer that reads this file. None if it is no history."""
    start = file.start
    for each in importers:
        if each.recognizes(file.path, start) and each.confirms(file):
            return each
    return _json_importer(file, importers) if is_json(file.path, start) else None


def _json_importer(file: InputFile, importers: Sequence[type[Importer]]) -> type[Importer] | None:
    by_name = file.path.suffix.lower() in LINES_SUFFIXES
    fields: dict[str, Any] = {}
    try:
        with file.open_text("replace") as text:
            found = _first_object(JsonStream(text, file.path), fields)
    except InputError:
        if by_name or "speaker" in fields:  # Its own reader says more about the line.
            return JsonLines
        raise
    names = {key.strip().lower() for key in fields}
    if "data_files" in names:
        raise refusal(
            file.path,
            "is only the manifest of a Claude export. Open it, download the conversations ZIP "
            "from the link in it, and import that",
        )
    if "speaker" in names and "text" in names:
        return JsonLines
    if by_fields := next((each for each in importers if each.recognizes_json(fields)), None):
        return by_fields
    if found is None and {"role", "content"} <= fields.keys():
        return OpenAiLists
    if "type" in fields and '"parentUuid"' in file.start:
        return ClaudeCode
    return found or (JsonLines if by_name or "speaker" in names else None)


def _first_object(stream: JsonStream, fields: dict[str, Any]) -> type[Importer] | None:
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
            fields[key] = [first] if first else []
            keys = first.keys() if isinstance(first, dict) else set()
            is_telegram = "date" in keys or (not keys and "type" in fields)
            return OpenAiLists if "role" in keys else Telegram if is_telegram else None
        # A history of the owner's own may have a field called sessionId too.
        if (found := _JSON_KEYS.get(key, found)) not in (None, ClaudeCode):
            return found
        fields[key] = stream.value()
    return found if "type" in fields else None
