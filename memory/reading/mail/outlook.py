"""Reads the .msg files that Outlook saves."""

import io
from email.parser import HeaderParser

from compressed_rtf import decompress
from olefile import OleFileIO
from oxmsg.domain import constants as tags
from oxmsg.domain.encodings import encoding_from_codepage
from oxmsg.properties import Properties
from oxmsg.storage import Storage

from ....config.errors import one_line
from ..content import UnreadableDocument
from .decoding import decoded, header_text, html_body
from .parsing import Address, Mail, MailFile, mail_headed, message_ids

# The bytes before the properties of a file's message, an attached message, and any other part.
_TOP, _ATTACHED, _PART = 32, 24, 8
_ATTACHED_MESSAGE = "__substg1.0_3701000D"
_MESSAGE_ID, _REFERENCES, _IN_REPLY_TO, _RTF = 0x1035, 0x1039, 0x1042, 0x1009
_DELIVERED, _RECIPIENT_TYPE, _SHORT_NAME, _CONTENT_ID = 0x0E06, 0x0C15, 0x3704, 0x3712
_CC = 2


def parse_outlook(data: bytes) -> Mail:
    try:
        with OleFileIO(io.BytesIO(data)) as file:
            return _mail_of(Storage.from_ole(file), _TOP)
    except Exception as error:
        raise UnreadableDocument(f"is damaged ({one_line(error, 80)})") from error


class _Part:
    """A message, a recipient or an attachment. Its texts are decoded as any mail's are."""

    def __init__(self, storage: Storage, offset: int, charset: str | None = None) -> None:
        self.properties = Properties(storage, offset)
        self._streams = {each.name: each.bytes_ for each in storage.streams}
        page = self.properties.int_prop_value(tags.PID_MESSAGE_CODEPAGE)
        page = page or self.properties.int_prop_value(tags.PID_INTERNET_CODEPAGE)
        self.charset = encoding_from_codepage(page) if page else charset

    def data(self, tag: int, kind: int = tags.PTYP_BINARY) -> bytes:
        return self._streams.get(f"__substg1.0_{tag:04X}{kind:04X}", b"")

    def text(self, *choices: int) -> str:
        for tag in choices:
            text = self.data(tag, tags.PTYP_STRING).decode("utf-16-le", "replace")
            if text := text or decoded(self.data(tag, tags.PTYP_STRING8), self.charset):
                return text.replace("\r\n", "\n").replace("\0", "").strip()
        return ""

    def person(self, name: int, *addresses: int) -> Address:
        # Within Exchange, an address may be a directory path.
        found = (each for each in map(self.text, addresses) if "@" in each)
        return Address(header_text(self.text(name)), next(found, ""))


def _mail_of(storage: Storage, offset: int) -> Mail:
    own = _Part(storage, offset)
    # Only a mail that was received has its headers; the first line may be Outlook's own.
    headers = own.text(tags.PID_TRANSPORT_MESSAGE_HEADERS)
    headers = headers.removeprefix("Microsoft Mail Internet Headers Version 2.0\n")
    mail = mail_headed(HeaderParser().parsestr(headers).raw_items())
    mail.id = mail.id or own.text(_MESSAGE_ID).strip("<>")
    mail.references = mail.references or message_ids(own.text(_REFERENCES) + own.text(_IN_REPLY_TO))
    mail.subject = header_text(own.text(tags.PID_SUBJECT)) or mail.subject
    times = map(own.properties.date_prop_value, (tags.PID_CLIENT_SUBMIT_TIME, _DELIVERED))
    mail.time = mail.time or next(filter(None, times), None)
    if not mail.sender.address:
        addresses = tags.PID_SENDER_SMTP_ADDRESS, tags.PID_SENDER_EMAIL_ADDRESS
        mail.sender = own.person(tags.PID_SENDER_NAME, *addresses)
    if not (mail.to or mail.cc):
        for part in (_Part(x, _PART, own.charset) for x in storage.iter_recipient_storages()):
            people = mail.cc if part.properties.int_prop_value(_RECIPIENT_TYPE) == _CC else mail.to
            addresses = tags.PID_SMTP_ADDRESS, tags.PID_EMAIL_ADDRESS
            people.append(part.person(tags.PID_DISPLAY_NAME, *addresses))
    mail.body = own.text(tags.PID_BODY) or html_body(
        own.text(tags.PID_HTML) or decoded(own.data(tags.PID_HTML), own.properties.body_encoding)
    )
    if not mail.body and own.data(_RTF):
        mail.files.append(MailFile("message.rtf", decompress(own.data(_RTF))))
    for attached in storage.iter_attachment_storages():
        inner = next((x for x in attached.storages if x.name == _ATTACHED_MESSAGE), None)
        if inner and any(each.name == "__properties_version1.0" for each in inner.streams):
            mail.forwarded.append(_mail_of(inner, _ATTACHED))
            continue
        part = _Part(attached, _PART, own.charset)
        name = part.text(tags.PID_ATTACH_LONG_FILENAME, _SHORT_NAME, tags.PID_DISPLAY_NAME)
        is_picture = part.text(tags.PID_ATTACH_MIME_TAG).startswith("image/")
        data, decorates = part.data(tags.PID_ATTACH_DATA_BINARY), bool(part.text(_CONTENT_ID))
        name = header_text(name) or "attachment"
        mail.files.append(MailFile(name, data, is_picture and decorates))
    return mail
