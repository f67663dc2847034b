"""Reads Telegram Desktop's exports, as JSON or as HTML."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...config.limits import DOCUMENT_BYTES
from ..reading.text import address_after
from .base import MEDIA, SERVICE, ImportedMessage, Importer, forwarded, label
from .input_files import refusal
from .json_stream import JsonStream, is_json
from .times import parse_time

DELETED = "Deleted Account"

_MEDIA_FIELDS = ("photo", "file")
_NESTED = ("title", "text", "blocks", "items", "rows", "cells", "caption")

_PAGE = re.compile(r"""class=["']?history\b.*?class=["']message (default|service)""", re.S)
_VIA_BOT = re.compile(r" via @\w+$")


class Telegram(Importer):
    format = "Telegram"
    names_people = True
    comes_with_files = True
    has_stable_chat_ids = False  # The same chat may have been imported from HTML, which has no id.

    def read(self) -> Iterator[ImportedMessage]:
        self._owner_id = ""
        with self.json() as stream:
            yield from self._within(stream)
            if stream.peek():
                raise stream.fault("there is more after the end of the export")

    def _within(self, stream: JsonStream) -> Iterator[ImportedMessage]:
        """The messages in the next object: an account, its list of chats, or a chat."""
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

    def _line(self, chat: dict[str, Any], message: dict[str, Any]) -> Iterator[ImportedMessage]:
        if message.get("type") in ("service", "unsupported"):
            self.skipped[SERVICE] += 1
            return
        text = _plain(message.get("text")) or _rich(message.get("rich_message"))
        text = "\n".join([*_shared(message), text]).strip()
        if not text and any(field in message for field in _MEDIA_FIELDS):
            self.skipped[MEDIA] += 1
            return
        saved = chat.get("type") == "saved_messages"
        title = chat.get("name") or ("Saved Messages" if saved else DELETED)
        sender = label(message.get("from")) or DELETED
        line = ImportedMessage(
            label(chat.get("id") or title),
            self.titled(title),
            label(message["id"]),
            self.time(message.get("date_unixtime") or message["date"]),
            sender,
            "user" if self._is_owner(chat, message, sender) else "other",
            text,
        )
        if "forwarded_from" in message:
            line = forwarded(line, label(message["forwarded_from"]) or DELETED)
        yield line

    def _is_owner(self, chat: dict[str, Any], message: dict[str, Any], sender: str) -> bool:
        sender_id = str(message.get("from_id", "")).removeprefix("user")
        if self._owner_id and sender_id == self._owner_id:
            return True
        if self.options.me or self._owner_id:
            return self.options.is_me(sender)
        # A chat of two has the other's id and name.
        of_two = chat.get("type") in ("personal_chat", "bot_chat") and "id" in chat
        is_other = sender_id in ("", str(chat.get("id"))) or message.get("from") == chat.get("name")
        return chat.get("type") == "saved_messages" or (of_two and not is_other)


def _plain(text: Any) -> str:
    if isinstance(text, list):
        return "".join(map(_plain, text))
    if not isinstance(text, dict):
        return text or ""
    shown = _plain(text.get("text", text.get("source")))
    return shown + address_after(shown, text.get("href") or "")


def _shared(message: dict[str, Any]) -> Iterator[str]:
    """A poll, a place or a contact, in words."""
    if poll := message.get("poll"):
        yield f"Poll: {_plain(poll.get('question'))}"
        for answer in poll.get("answers") or ():
            yield f"- {_plain(answer.get('text'))} ({answer.get('voters', 0)})"
    if place := message.get("location_information"):
        point = f"{place.get('latitude')}, {place.get('longitude')}"
        names = filter(None, [message.get("place_name"), message.get("address"), point])
        yield f"Location: {', '.join(names)}"
    if contact := message.get("contact_information"):
        yield f"Contact: {' '.join(str(each) for each in contact.values() if each)}"


def _rich(block: Any) -> str:
    if isinstance(block, list):
        return "\n".join(filter(None, map(_rich, block)))
    if not isinstance(block, dict):
        return block or ""
    parts = (_plain(block[k]) if k == "text" else _rich(block[k]) for k in _NESTED if k in block)
    return "\n".join(filter(None, parts))


class TelegramHtml(Importer):
    """One page of the default export: messages.html, messages2.html, …"""

    format = "Telegram"
    names_people = True
    comes_with_files = True
    has_stable_chat_ids = False

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        return "page_wrap" in start and not is_json(path, start) and bool(_PAGE.search(start))

    def read(self) -> Iterator[ImportedMessage]:
        page = self._page()
        headers = page.find_class("page_header")
        title = label(headers[0].text_content() if headers else "") or DELETED
        # An account's export has a folder for each chat, and two chats may share a name.
        folder = self.file.path.parent.name
        chat = f"{title}/{folder if re.fullmatch(r'chat_[0-9]+', folder) else ''}"
        sender = author = DELETED
        for message in page.find_class("message"):
            number = message.get("id", "").removeprefix("message")
            if "service" in message.classes:
                if not number.startswith("-"):  # Those only show the date.
                    self.skipped[SERVICE] += 1
                continue
            body = _child(message, "body")
            quoted = _child(body, "forwarded", "body")
            # A run of messages names its sender, and their author, only once.
            sender = _sender_name(body) or sender
            author = author if quoted is None else _sender_name(quoted) or author
            text = _child(body if quoted is None else quoted, "text")
            if text is None:
                self.skipped[MEDIA] += 1
                continue
            time = self._time(_child(body, "date").attrib["title"])
            role = "user" if self.options.is_me(sender) else "other"
            line = ImportedMessage(
                chat, self.titled(title), label(number), time, sender, role, _html_text(text)
            )
            yield line if quoted is None else forwarded(line, author)

    def _page(self) -> Any:
        import lxml.html

        if self.file.size > DOCUMENT_BYTES:
            raise refusal(self.file.path, f"is larger than {DOCUMENT_BYTES // 10**6} MB")
        with self.text() as file:
            source = file.read()
        if "</html>" not in source[-2000:].lower():
            raise refusal(self.file.path, "is cut off. Export the chat again")
        parser = lxml.html.HTMLParser(encoding="utf-8")
        return lxml.html.document_fromstring(source.encode(), parser)

    def _time(self, title: str) -> datetime:
        """A message's time. Older versions name no zone."""
        if match := re.fullmatch(
            r"(\d\d)\.(\d\d)\.(\d{4}) ([\d:]{8})(?: UTC([+-][\d:]{5}))?", title
        ):
            title = f"{match[3]}-{match[2]}-{match[1]}T{match[4]}{match[5] or ''}"
        time = parse_time(title, self.options.zone)
        return time if time.tzinfo is self.options.zone else time.astimezone(UTC)


def _child(element: Any, *classes: str) -> Any:
    wanted = set(classes)
    return next((each for each in element if wanted <= set(each.get("class", "").split())), None)


def _sender_name(body: Any) -> str:
    name = _child(body, "from_name")
    return "" if name is None else _VIA_BOT.sub("", label(name.text))


def _html_text(element: Any) -> str:
    for link in element.iter("a"):
        shown, address = link.text_content(), link.get("href", "")
        if "://" in address and not shown.startswith("@"):
            link.tail = address_after(shown, address) + (link.tail or "")
    for line_break in element.iter("br"):
        line_break.tail = "\n" + (line_break.tail or "")
    return element.text_content().strip()
