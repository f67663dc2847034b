"""Brings the chosen folders into memory. Each folder's place is kept, so only new mail is read."""

import heapq
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from email.parser import BytesHeaderParser

from sqlalchemy import Connection

from ...config.mail import MailSettings
from ...memory.facts import backlog
from ...memory.importers.report import ImportReport, LeftOut
from ...memory.mail.conversations import FORMAT, IncomingMail, MailStore, in_mail_batches
from ...memory.memory import Memory
from ...memory.reading.content import UnreadableDocument
from ...memory.reading.mail.parsing import Mail, mail_headed, parse_mail
from ...record.database import get_property, set_property
from ...tools.mail.imap import LARGEST_BYTES, FetchedMail, Mailbox, MailFolder, open_mailbox
from ...tools.mail.login import MailLogin

log = logging.getLogger(__name__)

UNREADABLE_MAILS = "mails of which only the sender and subject could be read"

# A day's mail is mined unasked. More, as in a first sync, waits for `everthread extract`.
_UNASKED_TOKENS = 40_000
_CLOCK_SLACK = timedelta(days=1)


@dataclass
class MailSync:
    """One pass over the chosen folders."""

    memory: Memory
    login: MailLogin[MailSettings]
    stop: threading.Event = field(default_factory=threading.Event)
    """Once it is set, the pass ends after the batch in hand."""
    report: ImportReport = field(init=False)

    def __post_init__(self) -> None:
        self.report = ImportReport(self.login.settings.address or "", format=FORMAT)
        self._reached: dict[MailFolder, int] = {}

    def run(self) -> None:
        record, settings = self.memory.record, self.memory.settings
        record.reread_hash_key()
        store = MailStore(
            record, self.report, settings.events.ocr_languages, settings.zone, source="server"
        )
        with open_mailbox(self.login) as mailbox:
            if not (behind := self._behind(mailbox)):
                return
            for batch in in_mail_batches(self._incoming(mailbox, behind)):
                store.add(batch, then=self._note_progress)
                if self.stop.is_set():
                    return
        with record.write(durable=False) as db:
            self._reached = {folder: folder.last_uid for folder in behind}
            self._save_places(db)

    def _behind(self, mailbox: Mailbox) -> dict[MailFolder, int]:
        """The folders that may have new mail, each with the last UID that was read in it."""
        found = {}
        for name in chosen_folders(mailbox, self.login, self.report.notes):
            folder = mailbox.look_at(name)
            with self.memory.record.read() as db:
                validity, _, uid = get_property(db, self._key(folder)).partition(" ")
            # After a renumbering all is read again, and the record knows what it has.
            reached = int(uid) if validity == str(folder.validity) else 0
            if reached < folder.last_uid:
                found[folder] = reached
        return found

    def _incoming(self, mailbox: Mailbox, behind: dict[MailFolder, int]) -> Iterator[IncomingMail]:
        sent = mailbox.resolve("Sent")
        folders = (mailbox.mails_after(folder, uid) for folder, uid in behind.items())
        # By time across the folders, so that a mail is stored before the reply that quotes it.
        for fetched in heapq.merge(*folders, key=lambda each: each.received):
            mail = self._parsed(fetched)
            # A date in the future would keep a mail on top of every list.
            time = mail.time
            if not time or time > fetched.received + _CLOCK_SLACK:
                time = fetched.received
            # Gmail shows under Sent any mail that is delivered with the owner's address as sender.
            was_delivered = {"delivered-to", "received-spf"} <= mail.headers.keys()
            self._reached[fetched.folder] = fetched.uid
            yield IncomingMail(mail, time, fetched.folder.name == sent and not was_delivered)

    def _parsed(self, fetched: FetchedMail) -> Mail:
        """The mail. One that cannot be read is named, and must not hold up the rest."""
        cause = f"is larger than {LARGEST_BYTES // 10**6} MB"
        if fetched.is_whole:
            try:
                return parse_mail(fetched.data)
            except UnreadableDocument as error:
                cause = error.cause
            except Exception:
                log.debug("A mail could not be parsed.", exc_info=True)
                cause = "is malformed"
        when = fetched.received.astimezone(self.memory.zone)
        name = f"the mail of {when:%Y-%m-%d %H:%M} in {fetched.folder.name}"
        self.report.leave_out([LeftOut(name, UNREADABLE_MAILS, cause)])
        try:
            mail = mail_headed(BytesHeaderParser().parsebytes(fetched.data).raw_items())
        except RecursionError:
            mail = Mail()
        mail.body = f"[This mail {cause}. It is still on the server.]"
        return mail

    def _note_progress(self, db: Connection, after_id: int) -> None:
        self._save_places(db)
        if self.login.settings.extract:
            backlog.permit(db, after_id, _UNASKED_TOKENS)
        else:
            backlog.decline(db, after_id)

    def _save_places(self, db: Connection) -> None:
        for folder, uid in self._reached.items():
            set_property(db, self._key(folder), f"{folder.validity} {uid}")

    def _key(self, folder: MailFolder) -> str:
        server = self.login.server("imap")
        place = self.memory.record.keyed_hash(str(server), server.username, folder.name)
        return f"mail_folder {place.hex()}"


def chosen_folders(mailbox: Mailbox, login: MailLogin[MailSettings], notes: list[str]) -> list[str]:
    """The server's names of the folders in the settings. Those that it lacks go into `notes`."""
    found = {each: mailbox.resolve(each) for each in login.settings.folders}
    # An account that has sent nothing may have no such folder yet.
    missing = [each for each, name in found.items() if not name and each != "Sent"]
    notes += (f"The mail server has no folder {each!r}; see mail.folders." for each in missing)
    return list(dict.fromkeys(filter(None, found.values())))
