"""A mail as typed data, and how it is read from MIME."""

import mimetypes
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime

from ..content import UnreadableDocument
from .decoding import decoded, header_text, html_body, unflowed

MAILER = "Everthread"
"""The X-Mailer of what the agent writes, which is not the owner's word even in Sent."""

_PREFIXES = re.compile(
    r"(?:(?:re|fwd?|aw|wg|sv|vs|tr|rv|enc|res|r|i|antw|odp|отв|ответ|回复|答复|转发)"
    r"(?:\[\d+\])? ?[:：]\s*)+",
    re.IGNORECASE,
)
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_NO_REPLY = re.compile(r"(no|do[-_.]?not)[-_.]?reply|mailer-daemon@")
_STUB_CHARS = 300
_MOST_REFERENCES = 50


@dataclass(frozen=True)
class Address:
    """A sender or a recipient. Either part may be missing."""

    name: str = ""
    address: str = ""

    def __str__(self) -> str:
        if self.name and self.address:
            return f"{self.name} <{self.address}>"
        return self.name or self.address or "Unknown sender"


@dataclass(frozen=True)
class MailFile:
    """A file that came with a mail."""

    name: str
    data: bytes = field(repr=False)
    decorates: bool = False
    """Whether it is a picture within the text, such as a logo."""


@dataclass
class Mail:
    """One mail, decoded. All of it is the sender's claim, the From line included."""

    id: str = ""
    """Its Message-ID, without the angle brackets."""
    references: list[str] = field(default_factory=list)
    """The ids of the mails that it answers, oldest first."""
    time: datetime | None = None
    sender: Address = Address()
    to: list[Address] = field(default_factory=list)
    cc: list[Address] = field(default_factory=list)
    reply_to: list[Address] = field(default_factory=list)
    subject: str = ""
    body: str = ""
    """Plain text, with its quoted history."""
    files: list[MailFile] = field(default_factory=list)
    forwarded: list["Mail"] = field(default_factory=list)
    """The mails that are attached to it."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """The first value of each header, undecoded, by its name in lower case."""

    @property
    def topic(self) -> str:
        """The subject without "Re:" and the like."""
        prefixes = _PREFIXES.match(self.subject)
        return self.subject[prefixes.end() :] if prefixes else self.subject

    @property
    def continues(self) -> bool:
        """Whether it answers or forwards another mail."""
        return bool(self.references) or self.topic != self.subject

    @property
    def is_bulk(self) -> bool:
        """Whether a list or a program sent it."""
        return (
            not self.headers.keys().isdisjoint(("list-id", "list-unsubscribe"))
            or self.headers.get("precedence", "").strip().lower() in ("bulk", "list", "junk")
            or self.headers.get("auto-submitted", "no").strip().lower() != "no"
            or bool(_NO_REPLY.search(self.sender.address.lower()))
        )

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        attached = sum(len(each.data) for each in self.files)
        return len(self.body) + attached + sum(each.size for each in self.forwarded)


def parse_mail(data: bytes) -> Mail:
    """Read a mail as it is sent. Whatever can be read of a malformed one is kept."""
    try:
        # The parser's first policy is several times quicker than its newer ones, and never raises.
        return _mail_of(message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip()))
    except RecursionError:
        raise UnreadableDocument("has parts that are nested too deeply") from None


def mail_headed(fields: Iterable[tuple[str, str]], charset: str | None = None) -> Mail:
    """A mail with these headers, and as yet no text."""
    headers: dict[str, str] = {}
    for name, value in fields:
        headers.setdefault(name.lower(), value)

    def people(name: str) -> list[Address]:
        if name not in headers:
            return []
        pairs = getaddresses([" ".join(headers[name].split())])
        found = [Address(header_text(x, charset), header_text(y)) for x, y in pairs if "@" in y]
        if len(found) == 1 and len(pairs) > 1:  # A comma in a name that was left unquoted.
            before = headers[name].rpartition("<")[0].strip(' "')
            found = [Address(header_text(before, charset), found[0].address)]
        return found

    earlier = message_ids(f"{headers.get('references', '')} {headers.get('in-reply-to', '')}")
    if len(earlier) > _MOST_REFERENCES:
        del earlier[1:-_MOST_REFERENCES]
    own = header_text(headers.get("message-id", ""))
    received = headers.get("received", "").rpartition(";")[2]
    senders = people("from") or [Address(header_text(headers.get("from", ""), charset))]
    return Mail(
        id=next(iter(message_ids(own)), own),
        references=earlier,
        time=_time(headers.get("date", "")) or _time(received),
        sender=senders[0],
        to=people("to"),
        cc=people("cc"),
        reply_to=people("reply-to"),
        subject=header_text(headers.get("subject", ""), charset),
        headers=headers,
    )


def message_ids(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"<([!-;=?-~]+)>", text)))


def _time(value: str) -> datetime | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            if 1970 < (time := parse(value.strip())).year < 2200:
                return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _mail_of(message: Message) -> Mail:
    charset = next(filter(None, message.get_charsets()), None)
    mail = mail_headed(message.raw_items(), charset)
    mail.body = _text_of(message, mail)
    return mail


def _text_of(part: Message, mail: Mail) -> str:
    """The part's share of the body. What is no text goes to the mail's files."""
    kind, payload = part.get_content_type(), part.get_payload()
    if isinstance(payload, list):
        inner = [each for each in payload if isinstance(each, Message)]
        if kind in ("message/rfc822", "message/global"):
            mail.forwarded += map(_attached_mail, inner)
            return ""
        if kind.startswith("message/"):  # A report of delivery, which is written as headers.
            fields = (field for each in inner for field in each.raw_items())
            return "\n".join(f"{name}: {header_text(value)}" for name, value in fields)
        if kind == "multipart/alternative":
            return _best_of(inner, mail)
        return "\n\n".join(filter(None, (_text_of(each, mail) for each in inner)))
    data, name = _data_of(part), _name_of(part)
    is_file = bool(name) or part.get_content_disposition() == "attachment"
    # A multipart whose boundary is missing is read as text.
    if not is_file and (kind in ("text/plain", "text/html") or kind.startswith("multipart/")):
        text = decoded(data, part.get_content_charset()).replace("\r\n", "\n")
        if kind == "text/html":
            return html_body(text)
        if str(part.get_param("format")).lower() == "flowed":
            text = unflowed(text, str(part.get_param("delsp")).lower() == "yes")
        return text.strip()
    if data and part.get_content_subtype() not in _SIGNATURES:
        if kind.startswith("text/") and (charset := part.get_content_charset()):
            data = decoded(data, charset).encode(errors="replace")
        decorates = kind.startswith("image/") and "content-id" in part
        decorates = decorates and part.get_content_disposition() != "attachment"
        name = name or f"attachment{mimetypes.guess_extension(kind) or ''}"
        mail.files.append(MailFile(name, data, decorates))
    return ""


def _attached_mail(message: Message) -> Mail:
    if not message.keys() and not message.is_multipart():  # Encoded, which MIME forbids here.
        message["Content-Transfer-Encoding"] = "base64"
        with suppress(ValueError):
            if (mail := parse_mail(_data_of(message))).headers:
                return mail
        del message["Content-Transfer-Encoding"]
    return _mail_of(message)


def _best_of(versions: list[Message], mail: Mail) -> str:
    """The plain text, unless it only points at the HTML."""
    best = ""
    for each in versions:
        if each.get_content_type() == "text/html" and len(best) > _STUB_CHARS:
            continue
        text = _text_of(each, mail)
        if len(best) <= _STUB_CHARS and len(text) > len(best) and not _says_all(best, text):
            best = text
    return best


def _says_all(plain: str, rich: str) -> bool:
    words = set(re.findall(r"\w+", re.sub(r"\(http\S*", "", rich)))
    return len(words.intersection(re.findall(r"\w+", plain))) >= 0.8 * len(words)


def _data_of(part: Message) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _name_of(part: Message) -> str:
    # A header with bytes that are not ASCII would come back with marks in their place.
    named = Message()
    for key, value in part.raw_items():
        if key.lower() in ("content-type", "content-disposition"):
            named[key] = value if value.isascii() else header_text(value)
    return re.split(r"[/\\]", header_text(named.get_filename("")))[-1]
