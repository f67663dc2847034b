"""Reads Discord's data package, and what DiscordChatExporter writes as JSON."""

import csv
import re
from collections.abc import Iterator, Mapping
from datetime import UTC
from pathlib import Path
from typing import Any

from .base import MEDIA, SERVICE, ImportedMessage, Importer, forwarded, keyword, label
from .times import parse_time

_CSV_HEADER = re.compile(r'"?ID"?,"?Timestamp"?,"?Contents"?,')
# Kinds that the exporter has no name for are numbers. These two are answers to commands.
_SPEECH = ("default", "reply", "20", "23")
_SERVICE = re.compile(r"\d+|call|(recipient|channel|guild|thread|poll)\w+")


class DiscordPackage(Importer):
    """One channel's messages.json or messages.csv. A package holds only the owner's messages."""

    format = "Discord"
    suffixes = (".csv",)

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        return bool(_CSV_HEADER.match(start))

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return {"ID", "Timestamp", "Contents"} <= fields.keys()

    def export_folder(self) -> Path | None:
        messages = self.file.path.parent.parent
        if messages / "index.json" not in self.beside:
            return None
        signs = ("README.txt", "account/user.json", "Account/user.json")
        is_whole = any(messages.parent / each in self.beside for each in signs)
        return messages.parent if is_whole else messages

    def read(self) -> Iterator[ImportedMessage]:
        folder = self.file.path.parent
        about = self.beside.fields(folder / "channel.json")
        chat = label(about.get("id") or folder.name.removeprefix("c"))
        listed = self.beside.fields(folder.parent / "index.json").get(chat)
        thread, lines = self.titled(listed or about.get("name") or chat), []
        for row in self._rows():
            files = len((row.get("Attachments") or "").split())
            self.skipped[MEDIA] += files
            if (text := (row["Contents"] or "").strip()) or not files:
                key, time = label(row["ID"]), parse_time(row["Timestamp"], UTC)
                lines.append(ImportedMessage(chat, thread, key, time, "user", "user", text))
        lines.reverse()  # The newest are first, also within a second.
        yield from sorted(lines, key=lambda line: line.time)

    def _rows(self) -> Iterator[dict[str, Any]]:
        if not _CSV_HEADER.match(self.file.start):
            with self.json() as stream:
                yield from stream.records()
            return
        with self.text() as file:
            try:
                rows = csv.DictReader(file, strict=True)
                yield from (row for row in rows if row["ID"].strip() or row["Contents"])
            except csv.Error as error:
                raise ValueError(error) from None


class DiscordExporter(Importer):
    """One channel, with everyone's messages."""

    format = "Discord"
    names_people = True

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        match fields:
            case {"guild": _, "channel": _} | {"messages": [{"author": _, "timestampEdited": _}]}:
                return True
        return False

    def export_folder(self) -> Path | None:
        return self.file.path.with_name(f"{self.file.path.name}_Files")

    def read(self) -> Iterator[ImportedMessage]:
        about: dict[str, Any] = {}
        with self.json() as stream:
            for key in stream.keys():  # noqa: SIM118
                if key == "messages" and {"guild", "channel"} <= about.keys():
                    for _ in stream.elements():
                        yield from self._lines(about, stream.value())
                else:
                    about[key] = stream.value()
        for message in about.get("messages", ()):  # Another program has moved the keys.
            yield from self._lines(about, message)

    def _lines(self, about: dict[str, Any], message: dict[str, Any]) -> Iterator[ImportedMessage]:
        if (kind := keyword(str(message.get("type", "default")))) not in _SPEECH:
            if _SERVICE.fullmatch(kind):
                self.skipped[SERVICE] += 1
            else:
                self.leave_out_unknown(self.file.path.name, kind)
            return
        guild, channel, author = about["guild"], about["channel"], message["author"]
        is_direct = str(guild.get("id")) == "0"
        title = channel["name"] if is_direct else f"{channel['name']} in {guild['name']}"
        names = [label(each) for each in (author.get("nickname"), author["name"]) if each]
        role = self.role_by_name(names)
        passed_on = message.get("forwardedMessage")
        for part in filter(None, [message, passed_on]):
            text, cards = part["content"].strip(), part.get("embeds") or ()
            files = len(part.get("attachments") or ()) + len(part.get("stickers") or ())
            self.skipped[MEDIA] += files
            if author.get("isBot"):  # A bot may say all in its cards.
                text = "\n".join(filter(None, [text, *_card_texts(cards)]))
            else:
                self.skipped["previews of links"] += len(cards)
            if not text and (files or cards or passed_on):
                continue
            key, time = label(message["id"]), self.time(message["timestamp"])
            chat = label(channel["id"])
            line = ImportedMessage(chat, self.titled(title), key, time, names[0], role, text)
            if part is passed_on:  # Discord does not say whose it was.
                line.id = f"{key}-forwarded"
                line = forwarded(line, "Forwarded")
            yield line


def _card_texts(cards: Any) -> Iterator[str]:
    for card in cards:
        yield from (card.get("title"), card.get("description"))
        yield from (f"{each['name']}: {each['value']}" for each in card.get("fields") or ())
