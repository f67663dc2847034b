"""Reads a Slack export, which has a folder for each conversation and a file for each day."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..reading.text import address_after
from .base import MEDIA, SERVICE, ImportedMessage, Importer, keyword, label

_SPEECH = ("", "thread_broadcast", "me_message", "file_share", "file_comment", "bot_message")
_SERVICE = re.compile(
    r"(channel|group|bot|app|message|reminder|huddle|sh_room|slackbot)_|.*pinned|tombstone"
)
_LISTS = ("channels.json", "groups.json", "mpims.json", "dms.json")
_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


class Slack(Importer):
    """One day of one conversation."""

    format = "Slack"
    names_people = True
    has_stable_chat_ids = False  # A folder that is imported by itself has only its name.

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return "ts" in fields and keyword(str(fields.get("type"))) == "message"

    def export_folder(self) -> Path | None:
        root = self.file.path.parent.parent
        return root if any(root / name in self.beside for name in _LISTS) else None

    def read(self) -> Iterator[ImportedMessage]:
        folder = self.file.path.parent
        self._users = self._listed("users.json", "id") or self._listed("org_users.json", "id")
        found = (self._listed(x, "id" if x == "dms.json" else "name") for x in _LISTS)
        about = next((each[folder.name] for each in found if folder.name in each), {})
        is_private = about and (folder.name.startswith("mpdm-") or "name" not in about)
        members = (self._names(each)[0] for each in about.get("members") or ())
        thread = self.titled(", ".join(members) if is_private else f"#{folder.name}")
        chat = label(about.get("id") or folder.name)
        with self.json() as stream:
            for message in stream.records():
                if (kind := keyword(message.get("subtype") or "")) not in _SPEECH:
                    if _SERVICE.match(kind):
                        self.skipped[SERVICE] += 1
                    else:
                        self.leave_out_unknown(f"{folder.name}/{self.file.path.name}", kind)
                    continue
                self.skipped[MEDIA] += len(message.get("files") or ())
                if not (text := self._text(message)) and message.get("files"):
                    continue
                names, key = self._names(message.get("user"), message), label(message["ts"])
                role = self.role_by_name(names)
                yield ImportedMessage(chat, thread, key, self.time(key), names[0], role, text)

    def _listed(self, name: str, key: str) -> Mapping[str, Any]:
        return self.beside.records(self.file.path.parent.parent / name, key)

    def _names(self, user_id: str | None, message: Mapping[str, Any] = {}) -> list[str]:
        """All that a person is called, the fullest first."""
        user = self._users.get(user_id or "", {})
        profile = user.get("profile") or message.get("user_profile") or {}
        bot = message.get("username") or (message.get("bot_profile") or {}).get("name")
        full = [profile.get("real_name"), user.get("real_name"), profile.get("display_name")]
        names = [*full, user.get("name"), profile.get("name"), bot, user_id]
        return list(filter(None, map(label, names))) or ["Slack"]

    def _text(self, message: dict[str, Any]) -> str:
        text, cards = message.get("text") or "", message.get("attachments") or ()
        if not text and "bot_id" in message:  # A bot may say all in its cards.
            text = "\n".join(each.get("text") or each.get("fallback") or "" for each in cards)
        else:
            self.skipped["previews of links and of shared messages"] += len(cards)
        text = _MARKUP.sub(self._plain, text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()

    def _plain(self, found: re.Match[str]) -> str:
        target, shown = found[1], found[2]
        match target[0]:
            case "@":
                return f"@{shown or self._names(target[1:])[0]}"
            case "#":
                channel = self._listed("channels.json", "id").get(target[1:], {})
                return f"#{shown or channel.get('name') or target[1:]}"
            case "!":
                return shown or f"@{target[1:]}"
        return shown + address_after(shown, target) if shown else target
