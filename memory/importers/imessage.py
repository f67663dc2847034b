"""Reads the database of Apple's Messages: chat.db on a Mac, or sms.db from a phone's backup."""

import warnings
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from .base import MEDIA, SERVICE, ImportedMessage, Importer, label
from .homes.stores import database

_EPOCH = datetime(2001, 1, 1, tzinfo=UTC)
# Older systems count seconds, and newer ones nanoseconds.
_MOST_SECONDS = 10**10
_ATTACHMENT = "\ufffc"


class AppleMessages(Importer):
    """All chats, with people under their numbers or addresses."""

    format = "Messages"

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        return start.startswith("SQLite format 3") and path.name.lower() in ("chat.db", "sms.db")

    def read(self) -> Iterator[ImportedMessage]:
        with database(self, "chat_message_join") as db:
            people = {each["ROWID"]: each["id"] for each in db.rows("handle")}
            chats = {each["ROWID"]: each for each in db.rows("chat")}
            in_chat = "LEFT JOIN chat_message_join ON message_id = message.ROWID"
            for message in db.rows("message", f"{in_chat} ORDER BY chat_id, date, message.ROWID"):
                if message.get("item_type") or message.get("associated_message_type"):
                    self.skipped[SERVICE] += 1
                    continue
                text = _text_of(message)
                self.skipped[MEDIA] += text.count(_ATTACHMENT)
                other = label(people.get(message["handle_id"])) or "Unknown sender"
                chat = chats.get(message["chat_id"], {})
                key = label(chat.get("chat_identifier")) or other
                thread, time = self.titled(chat.get("display_name") or key), _time(message["date"])
                text = text.replace(_ATTACHMENT, "").strip()
                if text and message["is_from_me"]:
                    yield ImportedMessage(key, thread, message["guid"], time, "user", "user", text)
                elif text:
                    yield ImportedMessage(key, thread, message["guid"], time, other, "other", text)


def _text_of(message: dict[str, Any]) -> str:
    """Newer systems keep the text only inside an archived object."""
    if message["text"] or not message.get("attributedBody"):
        return message["text"] or ""
    with warnings.catch_warnings(action="ignore"):  # It announces its own retirement on import.
        from langchain_community.chat_loaders.imessage import IMessageChatLoader

    # The loader's own query repeats a group's messages once for each member.
    return IMessageChatLoader._parse_attributed_body(message["attributedBody"])


def _time(date: int) -> datetime:
    return _EPOCH + timedelta(seconds=date if date < _MOST_SECONDS else date / 1e9)
