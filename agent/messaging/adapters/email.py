"""E-mail as a `Channel`: the agent has a mailbox of its own, and answers in thread."""

import asyncio
import base64
import hashlib
import logging
import mimetypes
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

from pydantic import Field

from ....config.channels import EmailSettings
from ....config.errors import EverthreadError
from ....config.paths import Home
from ....memory.reading.content import UnreadableDocument
from ....memory.reading.mail.history import split_history
from ....memory.reading.mail.parsing import MAILER, Mail, MailFile, parse_mail
from ....record.incoming import Attachment, Quoted
from ....tools.mail import smtp
from ....tools.mail.imap import FetchedMail, Mailbox, MailFolder, open_mailbox
from ....tools.mail.login import AFTER_A_REFUSAL_SECONDS, MailError, MailLogin, MailLoginRefused
from ....tools.mail.senders import KeyUnreachable, SenderCheck, UnprovenSender
from ..addresses import ChatAddress, ChatBindings
from ..channel import (
    Channel,
    InboundMessage,
    Json,
    MessageContents,
    Outgoing,
    Receive,
    SendError,
    UnreadableUpdate,
    backoff,
    command_in,
)
from .saved import SavedState

log = logging.getLogger(__name__)

KEY_AGAIN_SECONDS = 60.0
_KEY_TRIES = 60
_FIRST_LOOK_BACK = timedelta(hours=1)
_MAILS_AT_ONCE = 50
_ID_MARK = ".everthread@"
"""In the Message-ID of what the channel sends, by which a reply to that is known."""
_FORWARD = re.compile(
    r"(?:^|\s)(?:fwd?|wg|tr|rv|enc|vs|vb|i|doorst|pd|пересл|转发|転送) ?[:：]", re.I
)
_ONE_LINE = re.compile(r"/answer +\S+ +\S+|/start +\S+", re.IGNORECASE)
"""Commands that are too short to be wrapped, so that the next line is a signature's."""
_SIGNATURE = re.compile(r"^-- ?$", re.MULTILINE)
_ROBOT_HEADERS = ("x-autoreply", "x-autorespond", "x-failed-recipients")
_ROBOT_SECONDS = 20
_ROBOT_REPLIES = 8


class InboxPlace(SavedState):
    """How far the inbox has been read."""

    validity: int | None = None
    uid: int = 0
    received: datetime = Field(default_factory=lambda: datetime.now(UTC) - _FIRST_LOOK_BACK)
    """When the mail with that UID came. It stands in when the server numbers its mails anew."""


@dataclass
class _Postponed:
    """A mail whose signature cannot be checked yet."""

    mail: FetchedMail
    tries: int
    due: float


@dataclass
class _Exchange:
    """Tells when the other end answers like a machine, though its mails do not say so."""

    last_sent: float = 0.0
    last_words: int = 0
    streak: int = 0

    def is_loop(self, mail: Mail) -> bool:
        own = split_history(mail.body)[0]
        if mail.files or _is_forward(mail) or mail.forwarded or command_in(own):
            return False
        words = hash((mail.topic, own))
        is_instant = _answers_ours(mail) and time.time() - self.last_sent < _ROBOT_SECONDS
        self.streak = self.streak + 1 if is_instant or words == self.last_words else 0
        self.last_words = words
        if self.streak < _ROBOT_REPLIES:
            return False
        self.streak = 0  # One mail left unanswered ends it.
        return True


class EmailChannel(Channel):
    """A private chat has its user's address, and an address `answers` a mail by its UID."""

    upload_bytes = 18_000_000  # Encoded, that is within the usual 25 MB.

    def __init__(self, settings: EmailSettings) -> None:
        self._settings, self._address = settings, (settings.address or "").lower()
        self._check = SenderCheck(self._address, settings.trusted_server)
        self._postponed: list[_Postponed] = []
        self._exchanges: dict[str, _Exchange] = {}

    async def connect(self, chats: ChatBindings) -> None:
        self._login = MailLogin(self._settings, Home(self.state_folder.parents[1]))
        name = hashlib.sha256(self._address.encode()).hexdigest()[:16]
        self._place = InboxPlace.load(self.state_folder / f"{name}.json")
        log.info("E-mail: answering as %s.", self._address)

    async def listen(self, receive: Receive) -> None:
        place, failures = self._place, 0
        self._postponed, reached = [], place.uid
        while True:
            try:
                inbox, reached, mails = await asyncio.to_thread(self._fetch, reached)
            except MailError as error:
                log.warning("E-mail: %s", error)
                is_refused = isinstance(error, MailLoginRefused)
                await asyncio.sleep(AFTER_A_REFUSAL_SECONDS if is_refused else backoff(failures))
                failures += 1
                continue
            failures, is_renumbered = 0, inbox.validity != place.validity
            if is_renumbered:
                self._postponed = []
            new = [each for each in mails if not is_renumbered or each.received >= place.received]
            if updates := await asyncio.to_thread(self._updates, new):
                await receive(updates)
            place.validity = inbox.validity
            place.uid = min([reached, *(each.mail.uid - 1 for each in self._postponed)])
            place.received = max([place.received, *(each.received for each in mails)])
            await place.save()
            if reached >= inbox.last_uid:
                await asyncio.sleep(self._settings.check_seconds)

    def read(self, update: Json) -> InboundMessage:
        sender = update["sender"]
        try:
            mail = parse_mail(base64.b64decode(update["data"]))
        except UnreadableDocument:
            raise UnreadableUpdate(sender) from None
        found = _contents_of(mail, self._address)
        if not update["is_whole"]:
            found.problems.append("This mail is too large for me to read more than its subject.")
        return InboundMessage(
            ChatAddress("email", sender, answers=update["place"]),
            sender,
            update["place"],
            datetime.fromisoformat(update["received"]),
            text := "\n".join(found.texts),
            is_typed="\n\n" not in text,  # A subject such as "/tmp is full" is no command.
            raw=found,
        )

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        [message] = messages  # Each mail gets its own answer, so there are no bursts.
        found: MessageContents = message.raw
        found.wants_voice &= self._settings.voice_replies
        return found

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        return await asyncio.to_thread(self._send, address, message.text, [])

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        files = [MailFile(file.name, file.data)]
        return await asyncio.to_thread(self._send, address, file.name, files)

    def _fetch(self, reached: int) -> tuple[MailFolder, int, list[FetchedMail]]:
        """The inbox, some of its mails past this UID, and the UID that they bring it to."""
        with open_mailbox(self._login) as mailbox:
            inbox, most = mailbox.look_at("INBOX"), _MAILS_AT_ONCE
            if inbox.validity != self._place.validity:
                reached, most = mailbox.uid_before(inbox, self._place.received), None
            mails = list(islice(mailbox.mails_after(inbox, reached), most))
        return inbox, mails[-1].uid if len(mails) == most else inbox.last_uid, mails

    def _updates(self, new: Sequence[FetchedMail]) -> dict[str, Json]:
        """Those that a person has provably written to the agent."""
        now, updates = time.monotonic(), {}
        due = [(each.mail, each.tries) for each in self._postponed if each.due <= now]
        self._postponed = [each for each in self._postponed if each.due > now]
        for fetched, tries in [*due, *((each, 0) for each in new)]:
            try:
                updates |= self._update(fetched)
            except UnprovenSender as error:
                if isinstance(error, KeyUnreachable) and tries < _KEY_TRIES:
                    self._postponed.append(_Postponed(fetched, tries + 1, now + KEY_AGAIN_SECONDS))
                else:
                    log.warning("E-mail: the mail of %s is ignored: %s.", fetched.received, error)
            except Exception as error:  # noqa: BLE001
                # Anyone can send a mail, and none may hold up the rest.
                log.warning("E-mail: a mail cannot be read (%s).", type(error).__name__)
        return updates

    def _update(self, fetched: FetchedMail) -> dict[str, Json]:
        head = self._check.proven(fetched.data, fetched.received)
        if (sender := head.sender.address.lower()) == self._address or _is_automatic(head):
            return {}
        exchange = self._exchanges.get(sender)
        if exchange and exchange.is_loop(parse_mail(fetched.data)):
            log.warning("E-mail: %s answers like a machine, so one mail is ignored.", sender)
            return {}
        key = hashlib.sha256(ascii((sender, head.id, head.time)).encode()).hexdigest()
        update = {
            "sender": sender,
            "place": f"{fetched.folder.validity}.{fetched.uid}",
            "received": fetched.received.isoformat(),
            "data": base64.b64encode(fetched.data).decode(),
            "is_whole": fetched.is_whole,
        }
        return {key: update}

    def _send(self, address: ChatAddress, text: str, files: Sequence[MailFile]) -> str:
        try:
            parent = self._answered(address)
            message = smtp.compose(
                self._settings,
                address.chat,
                f"Re: {parent.topic}" if parent else f"From {self._settings.name or MAILER}",
                text,
                sent=datetime.now(UTC),
                references=[*parent.references, parent.id] if parent and parent.id else (),
                files=files,
            )
            message.replace_header("Message-ID", message["Message-ID"].replace("@", _ID_MARK))
            message["Auto-Submitted"] = "auto-replied" if parent else "auto-generated"
            message["X-Auto-Response-Suppress"] = "All"
            self._exchanges.setdefault(address.chat, _Exchange()).last_sent = time.time()
            smtp.send(self._login, message)
        except smtp.MailInDoubt:
            raise SendError("the connection broke as it was handed over", "unknown") from None
        except MailLoginRefused as error:
            raise SendError(error.summary, "not yet", AFTER_A_REFUSAL_SECONDS) from None
        except EverthreadError as error:
            fate = "not yet" if type(error) is MailError else "refused"
            raise SendError(str(error), fate) from None
        return message["Message-ID"]

    def _answered(self, address: ChatAddress) -> Mail | None:
        """Asked of the server, since a subject is the sender's words and is not to be kept."""
        if not address.answers:
            return None
        validity, uid = map(int, address.answers.split("."))
        with open_mailbox(self._login) as mailbox:
            inbox = mailbox.look_at("INBOX")
            data = mailbox.headers_of(inbox, uid) if inbox.validity == validity else b""
        mail = parse_mail(data)
        return mail if mail.sender.address.lower() == address.chat else None


def try_mailbox(home: Home, settings: EmailSettings) -> str:
    """Sign in to both servers, and say how the newest mail fares."""
    login = MailLogin(settings, home)
    with open_mailbox(login) as mailbox:
        verdict = _verdict_on_newest(mailbox, settings)
    with smtp.open_smtp(login):
        return f"{settings.address} can read, and send through {login.server('smtp')}{verdict}"


def _verdict_on_newest(mailbox: Mailbox, settings: EmailSettings) -> str:
    inbox, check = (
        mailbox.look_at("INBOX"),
        SenderCheck(settings.address or "", settings.trusted_server),
    )
    for newest in mailbox.mails_after(inbox, max(inbox.last_uid - 1, 0)):
        try:
            check.proven(newest.data, newest.received)
        except UnprovenSender as error:
            return f". Its newest mail is ignored: {error}"
        return ". Its newest mail proves its sender"
    return ""


def _is_automatic(mail: Mail) -> bool:
    """An auto-reply, a bounce, a list's mail, or what the agent has sent in its owner's name."""
    headers = {name: value.strip().lower() for name, value in mail.headers.items()}
    return (
        mail.is_bulk
        or any(name in headers for name in _ROBOT_HEADERS)
        or headers.get("return-path") == "<>"
        or headers.get("precedence") == "auto_reply"
        or headers.get("content-type", "").startswith("multipart/report")
        or headers.get("x-mailer") == MAILER.lower()
    )


def _is_forward(mail: Mail) -> bool:
    return bool(_FORWARD.search(mail.subject.removesuffix(mail.topic)))


def _answers_ours(mail: Mail) -> bool:
    return bool(mail.references) and _ID_MARK in mail.references[-1]


def _contents_of(mail: Mail, own_address: str) -> MessageContents:
    """Tell the sender's words from all that they quote, forward or attach."""
    own, history = split_history(mail.body)
    is_forward = _is_forward(mail)
    quoted = [each.text for each in history]
    if is_forward and not (history or mail.forwarded):  # Nothing marks where their words end.
        own, quoted = "", [own]
    elif _answers_ours(mail) and not is_forward:  # The agent knows what it has said.
        above = takewhile(lambda x: not (x.introduces and own_address in x.text.lower()), history)
        quoted = [each.text for each in above]
    words, *signature = map(str.strip, _SIGNATURE.split(own, 1))
    is_relayed = is_forward or bool(mail.forwarded)
    subject = "" if mail.continues or is_relayed else mail.subject
    found = MessageContents()
    if command_in(first := words.partition("\n\n")[0]):  # A greeting or a signature follows.
        line = first.partition("\n")[0].strip()
        return MessageContents([line if _ONE_LINE.fullmatch(line) else first])
    if subject.startswith("/start "):
        return MessageContents([subject])
    if text := "\n\n".join(filter(None, [subject, words])):
        found.texts.append(text)
    if mail.continues and not _answers_ours(mail):
        quoted.insert(0, f"Subject: {mail.subject}")
    # A list below a line of two dashes looks like a signature too, so that is kept.
    if text := "\n\n".join(filter(None, [*signature, *quoted])):
        found.quoted.append(Quoted(text, "forwarded by mail" if is_relayed else "quoted in a mail"))
    _add_enclosures(mail, found)
    if len(files := found.attachments) == 1 and not (words or is_relayed or quoted):
        # Only a recording that comes alone is taken for the sender's voice.
        is_sound = (mimetypes.guess_type(files[0].name)[0] or "").startswith("audio/")
        files[0] = Attachment(files[0].name, files[0].data, forwarded=not is_sound)
        found.wants_voice = is_sound
    return found


def _add_enclosures(mail: Mail, found: MessageContents) -> None:
    found.attachments += (Attachment(x.name, x.data, forwarded=True) for x in mail.files)
    for inner in mail.forwarded:
        text = f"Subject: {inner.subject}\n\n{inner.body}"
        found.quoted.append(Quoted(text, f"forwarded from {inner.sender}"))
        _add_enclosures(inner, found)
