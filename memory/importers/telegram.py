"""Reads Telegram Desktop's result.json: one chat, or a whole account."""

from collections.abc import Iterator
from typing import Any

from ...record.details import MessageDetail
from .json_stream import JsonStream
from .source import MEDIA, Line, Source, label

SERVICE = "service messages"
DELETED = "Deleted Account"

_MEDIA_FIELDS = ("photo", "file", "poll", "location_information", "contact_information")
_NESTED = ("title", "text", "blocks", "items", "rows", "cells", "caption")


class Telegram(Source):
    format = "Telegram"
    names_people = True
    chat_ids_last = False  # The same chat may have been imported from HTML, which has no id.

    def read(self) -> Iterator[Line]:
        self._owner_id = ""
        with self.json() as stream:
            yield from self._within(stream)
            if stream.peek():
                raise stream.fault("there is more after the end of the export")

    def _within(self, stream: JsonStream) -> Iterator[Line]:
        """An account, its list of chats and a chat are all objects, and their keys differ."""
        chat: dict[str, Any] = {}
        held: list[dict[str, Any]] = []
        for key in stream.keys():  # noqa: SIM118
            if key in ("chats", "left_chats"):
                yield from self._within(stream)
            elif key == "list":
                for _ in stream.elements():
                    yield from self._within(stream)
            elif key == "messages" and "type" in chat:
                for _ in stream.elements():
                    yield from self._line(chat, stream.value())
            elif key == "messages":  # Another program has sorted the keys.
                held = stream.value()
            elif key == "personal_information":
                self._owner_id = str(stream.value().get("user_id", ""))
            else:
                chat[key] = stream.value()
        for message in held:
            yield from self._line(chat, message)

    def _line(self, chat: dict[str, Any], message: dict[str, Any]) -> Iterator[Line]:
        if message.get("type") in ("service", "unsupported"):
            self.skipped[SERVICE] += 1
            return
        text = (_plain(message.get("text")) or _rich(message.get("rich_message"))).strip()
        if not text and any(field in message for field in _MEDIA_FIELDS):
            self.skipped[MEDIA] += 1
            return
        saved = chat.get("type") == "saved_messages"
        title = chat.get("name") or ("Saved Messages" if saved else DELETED)
        sender = label(message.get("from")) or DELETED
        line = Line(
            label(chat.get("id") or title),
            self.titled(title),
            label(message["id"]),
            self.time(message.get("date_unixtime") or message["date"]),
            sender,
            "user" if self._is_owner(chat, message, sender) else "other",
            text,
        )
        yield forwarded(line, message["forwarded_from"]) if "forwarded_from" in message else line

    def _is_owner(self, chat: dict[str, Any], message: dict[str, Any], sender: str) -> bool:
        sender_id = str(message.get("from_id", "")).removeprefix("user")
        if self._owner_id and sender_id == self._owner_id:
            return True
        if self.choices.me or self._owner_id:
            return self.choices.is_me(sender)
        # A chat of two has the other's id and name.
        of_two = chat.get("type") in ("personal_chat", "bot_chat") and "id" in chat
        is_other = sender_id in ("", str(chat.get("id"))) or message.get("from") == chat.get("name")
        return chat.get("type") == "saved_messages" or (of_two and not is_other)


def forwarded(line: Line, author: object) -> Line:
    """The sender did not say it."""
    line.detail = MessageDetail(forwarded_by=line.speaker)
    line.speaker, line.role = label(author) or DELETED, "other"
    return line


def _plain(text: Any) -> str:
    if isinstance(text, list):
        return "".join(map(_plain, text))
    return _plain(text.get("text", text.get("source"))) if isinstance(text, dict) else text or ""


def _rich(block: Any) -> str:
    if isinstance(block, list):
        return "\n".join(filter(None, map(_rich, block)))
    if not isinstance(block, dict):
        return block or ""
    parts = (_plain(block[k]) if k == "text" else _rich(block[k]) for k in _NESTED if k in block)
    return "\n".join(filter(None, parts))
