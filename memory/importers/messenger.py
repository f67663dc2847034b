"""Reads Messenger's chats as Meta exports them in JSON. Instagram's are the same."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .base import MEDIA, SERVICE, ImportedMessage, Importer, TextIds, label

_MEDIA_LISTS = ("photos", "videos", "audio_files", "files", "gifs", "media")
_NOT_SAID = ("call", "subscribe", "unsubscribe", "placeholder")
_PART = re.compile(r"message_(\d+)\.json")


class Messenger(Importer):
    """Up to 10,000 messages of one chat, or one end-to-end encrypted chat."""

    format = "Messenger"
    names_people = True
    has_stable_chat_ids = False  # A chat's folder is named after the other person's name.

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        first = fields.get("messages")
        if isinstance(first, list) and first and isinstance(first[0], dict):
            keys = first[0].keys()
            return {"sender_name", "timestamp_ms"} <= keys or {"senderName", "timestamp"} <= keys
        return first == [] and "participants" in fields and "type" not in fields

    def export_folder(self) -> Path | None:
        path = self.file.path
        if not _PART.fullmatch(path.name):
            return path.parent / "media"
        return next((x for x in path.parents[:3] if x.name == "messages"), path.parent / "files")

    @property
    def place(self) -> int:
        part = _PART.fullmatch(self.file.path.name)
        return -int(part[1]) if part else 0  # The first part is the newest.

    def read(self) -> Iterator[ImportedMessage]:
        with self.json() as stream:
            about = stream.value()
        mend = str if "threadName" in about else _without_mojibake
        people = [
            label(mend(x if isinstance(x, str) else x["name"]))
            for x in about.get("participants", ())
        ]
        title = about.get("title") or re.sub(r"_\d+$", "", about.get("threadName") or "")
        title = label(mend(title)) or ", ".join(people) or self.file.path.parent.name
        path = about.get("thread_path", "").rpartition("/")[2]
        chat, ids = label(path or " ".join([title, *sorted(people)])), TextIds()
        # A chat of two has the other's name.
        is_of_two = len(set(people)) == 2 and title in people and not self.options.me
        owner = next(each for each in people if each != title) if is_of_two else None
        messages = about["messages"] if "threadName" in about else about["messages"][::-1]
        for message in sorted(messages, key=_milliseconds):
            is_unsent = message.get("is_unsent") or message.get("isUnsent")
            is_call = "call_duration" in message
            if is_unsent or is_call or message.get("type", "").lower() in _NOT_SAID:
                self.skipped[SERVICE] += 1
                continue
            files = sum(len(message.get(each) or ()) for each in _MEDIA_LISTS)
            if message.get("sticker"):
                files += 1
            self.skipped[MEDIA] += files
            text = mend(message.get("content") or message.get("text") or "")
            if (link := (message.get("share") or {}).get("link")) and link not in text:
                text = f"{text}\n{link}"
            if text.strip() or not files:
                sender = label(mend(message.get("sender_name") or message.get("senderName") or ""))
                role = "user" if sender == owner or self.options.is_me(sender) else "other"
                key, time = ids.next(str(_milliseconds(message))), self.time(_milliseconds(message))
                thread, sender = self.titled(title), sender or "Facebook user"
                yield ImportedMessage(chat, thread, key, time, sender, role, text.strip())


def _milliseconds(message: dict[str, Any]) -> int:
    return int(message["timestamp_ms" if "timestamp_ms" in message else "timestamp"])


def _without_mojibake(text: str) -> str:
    """Meta writes each byte of UTF-8 as a character of its own, so that é is Ã©."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text
