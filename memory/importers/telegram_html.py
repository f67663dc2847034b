"""Reads one page of Telegram Desktop's default export: messages.html, messages2.html, …"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from ...config.limits import DOCUMENT_BYTES
from .entries import refusal
from .source import MEDIA, Line, Source, label
from .telegram import DELETED, SERVICE, forwarded
from .times import parse_time

_VIA_BOT = re.compile(r" via @\w+$")


class TelegramHtml(Source):
    format = "Telegram"
    names_people = True
    chat_ids_last = False

    def read(self) -> Iterator[Line]:
        page = self._page()
        headers = page.find_class("page_header")
        title = label(headers[0].text_content() if headers else "") or DELETED
        # An account's export has a folder for each chat, and two chats may share a name.
        folder = self.entry.path.parent.name
        chat = f"{title}/{folder if re.fullmatch(r'chat_[0-9]+', folder) else ''}"
        sender = author = DELETED
        for message in page.find_class("message"):
            number = message.get("id", "").removeprefix("message")
            if "service" in message.classes:
                self.skipped[SERVICE] += not number.startswith("-")  # Those only show the date.
                continue
            body = _child(message, "body")
            quoted = _child(body, "forwarded", "body")
            # A run of messages names its sender, and their author, only once.
            sender = _name(body) or sender
            author = author if quoted is None else _name(quoted) or author
            text = _child(body if quoted is None else quoted, "text")
            if text is None:
                self.skipped[MEDIA] += 1
                continue
            time = self._time(_child(body, "date").attrib["title"])
            role = "user" if self.choices.is_me(sender) else "other"
            line = Line(chat, self.titled(title), label(number), time, sender, role, _text(text))
            yield line if quoted is None else forwarded(line, author)

    def _page(self) -> Any:
        import lxml.html

        if self.entry.size > DOCUMENT_BYTES:
            raise refusal(self.entry.path, f"is larger than {DOCUMENT_BYTES // 10**6} MB")
        with self.text() as file:
            source = file.read()
        if "</html>" not in source[-2000:].lower():
            raise refusal(self.entry.path, "is cut off. Export the chat again")
        parser = lxml.html.HTMLParser(encoding="utf-8")
        return lxml.html.document_fromstring(source.encode(), parser)

    def _time(self, title: str) -> datetime:
        """Older versions name no zone."""
        if match := re.fullmatch(
            r"(\d\d)\.(\d\d)\.(\d{4}) ([\d:]{8})(?: UTC([+-][\d:]{5}))?", title
        ):
            title = f"{match[3]}-{match[2]}-{match[1]}T{match[4]}{match[5] or ''}"
        time = parse_time(title, self.choices.zone)
        return time if time.tzinfo is self.choices.zone else time.astimezone(UTC)


def _child(element: Any, *classes: str) -> Any:
    wanted = set(classes)
    return next((each for each in element if wanted <= set(each.get("class", "").split())), None)


def _name(body: Any) -> str:
    name = _child(body, "from_name")
    return "" if name is None else _VIA_BOT.sub("", label(name.text))


def _text(element: Any) -> str:
    for line_break in element.iter("br"):
        line_break.tail = "\n" + (line_break.tail or "")
    return element.text_content().strip()
