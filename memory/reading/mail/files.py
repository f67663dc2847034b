"""Recognises eml, mbox and Outlook files, and reads one as a document."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import IO

from ....config.limits import DOCUMENT_BYTES
from ..content import PICTURES, DocumentContent, Page, UnreadableDocument
from .history import comparable, split_history, unknown_history
from .parsing import Mail, parse_mail

MAIL_SUFFIXES = (".eml", ".mbox", ".msg")

Read = Callable[[str, bytes], DocumentContent]
"""The reader of documents, for a mail's attachments."""

_OLE = b"\xd0\xcf\x11\xe0"
_OUTLOOK_STREAM = "__substg1.0_".encode("utf-16-le")
_BOM = b"\xef\xbb\xbf"
# Not every program escapes a line of a body that starts with "From ".
_SEPARATOR = re.compile(rb"From \S* +(\w{3},? +(?:\w{3} +\d|\d+ \w{3}).{1,12}\d:\d\d.*)")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEADERS = re.compile(rb"(?:[!-9;-~]++:.*+\n?(?:[ \t].*+\n?)*+)++")
_TECHNICAL = re.compile(rb"^(message-id|mime-version|received|content-type):", re.I | re.M)
_FROM = re.compile(rb"^(from|received|delivered-to):", re.I | re.M)
_HEAD_BYTES = 16_384
_UNDATED = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class MboxEntry:
    """Where one mail is in an mbox."""

    start: int
    stop: int
    time: datetime | None

    def read(self, stream: IO[bytes]) -> Mail:
        if self.stop - self.start > DOCUMENT_BYTES:
            raise UnreadableDocument(f"is larger than {DOCUMENT_BYTES // 10**6} MB")
        stream.seek(self.start)
        mail = parse_mail(_ESCAPED.sub(rb"\1", stream.read(self.stop - self.start)))
        mail.time = mail.time or self.time
        return mail


def is_mail(suffix: str, data: bytes) -> bool:
    """Whether a file that starts with these bytes is an eml, mbox or Outlook file."""
    if data.startswith(_OLE):
        return suffix == ".msg" or _OUTLOOK_STREAM in data[:_HEAD_BYTES]
    head = data[:_HEAD_BYTES].removeprefix(_BOM).lstrip()
    if is_mbox(head):
        return bool(_HEADERS.match(head.partition(b"\n")[2]))
    if not (headers := _HEADERS.match(head)):
        return False
    is_sent = _FROM.search(headers[0]) and _TECHNICAL.search(headers[0])
    return suffix in MAIL_SUFFIXES or bool(is_sent)


def is_mbox(data: bytes) -> bool:
    return bool(_SEPARATOR.match(data[:_HEAD_BYTES].removeprefix(_BOM).lstrip()))


def mbox_entries(stream: IO[bytes]) -> Iterator[MboxEntry]:
    start, offset, dates, in_head = None, 0, b"", False
    for line in iter(partial(stream.readline, _HEAD_BYTES), b""):
        if separator := _SEPARATOR.match(line if offset else line.removeprefix(_BOM)):
            if start is not None:
                yield MboxEntry(start, offset, parse_mail(dates).time)
            start, dates, in_head = offset + len(line), b"Received: ;%s\n" % separator[1], True
        elif in_head and line[:5].lower() == b"date:":
            dates += line
        elif in_head and not line.strip():
            in_head = False
        offset += len(line)
    if start is not None:
        yield MboxEntry(start, offset, parse_mail(dates).time)


def parse_file(data: bytes) -> Mail:
    """The mail in an eml or Outlook file."""
    if not data.startswith(_OLE):
        return parse_mail(data)
    from .outlook import parse_outlook

    return parse_outlook(data)


def read_mail(data: bytes, read: Read) -> DocumentContent:
    """A mail file as one text: each mail under its sender, and quotations only if they are new."""
    if is_mbox(data):
        stream = io.BytesIO(data)
        entries = sorted(mbox_entries(stream), key=lambda each: each.time or _UNDATED)
        mails = (each.read(stream) for each in entries)
    else:
        mails = [parse_file(data)]
    content, said = DocumentContent("mail"), dict[str, str]()
    for mail in mails:
        known = said.get(mail.topic, "")
        content.pages.append(Page(None, mail_text(mail, read, content.left_out, known)))
        said[mail.topic] = known + comparable(mail.body)
    return content


def mail_text(mail: Mail, read: Read, left_out: Counter[str], known: str = "") -> str:
    """One mail with its headers and attachments. Quotations of `known` are left out."""
    fields = {
        "From": str(mail.sender),
        "To": ", ".join(map(str, mail.to)),
        "Cc": ", ".join(map(str, mail.cc)),
        "Date": mail.time and f"{mail.time:%a %Y-%m-%d %H:%M %z}",
        "Subject": mail.subject,
    }
    own, history = split_history(mail.body)
    parts = ["\n".join(f"{name}: {value}" for name, value in fields.items() if value), own]
    if quoted := unknown_history(history, known):
        parts.append(f"[Quoted or forwarded]\n{quoted}")
    parts += (f"[Attached mail]\n{mail_text(x, read, left_out)}" for x in mail.forwarded)
    for file in mail.files:
        if file.decorates:
            left_out[PICTURES] += 1
            continue
        try:
            content = read(file.name, file.data)
        except UnreadableDocument as error:
            left_out["attachments that could not be read"] += 1
            parts.append(f"[Attached: {file.name}, which {error.cause}]")
        else:
            left_out.update(content.left_out)
            parts.append(f"[Attached: {file.name}]\n{content.text}")
    return "\n\n".join(filter(None, parts))
