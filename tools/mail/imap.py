"""Reads and files mail over IMAP. Reading changes no flag."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from ...config.network import tls_context
from ...record.database import in_batches
from .login import TIMEOUT_SECONDS, MailError, MailLogin, MailServer

LARGEST_BYTES = 100_000_000
"""Of a larger mail, only the headers are fetched."""

# The marks and the usual names of the folders that have a role.
_ROLES = {
    "Sent": ("\\sent", "sent", "sent items", "sent messages", "sent mail"),
    "Drafts": ("\\drafts", "drafts", "draft"),
    "Archive": ("\\archive", "\\all", "archive", "archives"),
}
# What may stand between quotation marks in a command.
_SEARCHABLE = re.compile(r"[!#-\[\]-~]+")
_MAILS_AT_ONCE = 250
_BYTES_AT_ONCE = 10_000_000
# imaplib takes no answer of over a million bytes on one line.
_UIDS_IN_AN_ANSWER = 50_000

logging.getLogger("imapclient").setLevel(logging.WARNING)  # It would log passwords and mail.


@dataclass(frozen=True)
class MailFolder:
    """A folder, as it was when it was looked at."""

    name: str
    validity: int
    """Its UIDVALIDITY. When that changes, its mails have new UIDs."""
    last_uid: int
    count: int


@dataclass(frozen=True)
class FetchedMail:
    """One mail as the server has it."""

    folder: MailFolder
    uid: int
    received: datetime
    data: bytes
    is_whole: bool = True


@contextmanager
def open_mailbox(login: MailLogin) -> Iterator["Mailbox"]:
    """A session that is signed in. Any fault of the server or the line is a `MailError`."""
    server, secret = login.server("imap"), login.secret()
    try:
        client = IMAPClient(
            server.host,
            server.port,
            ssl=server.security == "tls",
            ssl_context=tls_context() if server.security == "tls" else None,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, IMAPClientError, UnicodeError) as error:
        raise MailError(f"The mail server {server} cannot be reached.", error) from None
    try:
        with client:
            client.normalise_times = False
            _sign_in(client, login, server, secret)
            yield Mailbox(client)
    except (OSError, IMAPClient.AbortError) as error:
        raise MailError(f"The connection to the mail server {server} broke.", error) from None
    except IMAPClientError as error:
        raise MailError(f"The mail server {server} refused a request.", error) from None


def _sign_in(client: IMAPClient, login: MailLogin, server: MailServer, secret: str) -> None:
    if server.security == "starttls":
        if not client.has_capability("STARTTLS"):
            raise MailError(f"{server} offers no STARTTLS, so the password was not sent.")
        client.starttls(tls_context())
    try:
        if login.uses_oauth:
            client.oauth2_login(server.username, secret)
        elif client.has_capability("AUTH=PLAIN") or not (server.username + secret).isascii():
            client.plain_login(server.username, secret)
        else:
            client.login(server.username, secret)
    except LoginError as error:
        if isinstance(error.__context__, IMAPClient.AbortError) or "[UNAVAILABLE]" in str(error):
            raise IMAPClient.AbortError(error) from None
        raise login.refusal(server, error) from None


class Mailbox:
    """An account's folders. "Sent", "Drafts" and "Archive" name them in any language."""

    def __init__(self, client: IMAPClient) -> None:
        self._client: Any = client
        self._opened: MailFolder | None = None

    def resolve(self, name: str) -> str | None:
        """What the server calls the folder. None if it has none such."""
        for wanted in _ROLES.get(name.capitalize(), ()):
            for folder, marks in self._folders.items():
                if wanted in marks:
                    return folder
        if name in self._folders:
            return name
        return next((each for each in self._folders if each.lower() == name.lower()), None)

    def look_at(self, name: str) -> MailFolder:
        """Open a folder for reading."""
        found = self._client.select_folder(name, readonly=True)
        count = found.get(b"EXISTS", 0)
        following = found.get(b"UIDNEXT") or max(self._client.search("UID *"), default=0) + 1
        self._opened = MailFolder(name, found.get(b"UIDVALIDITY", 0), following - 1, count)
        return self._opened

    def mails_after(self, folder: MailFolder, uid: int) -> Iterator[FetchedMail]:
        """The folder's mails past this UID, a few at a time. Folders may be read in turns."""
        step = _UIDS_IN_AN_ANSWER if folder.count > _UIDS_IN_AN_ANSWER else folder.last_uid + 1
        for start in range(uid + 1, folder.last_uid + 1, step):
            self._return_to(folder)
            span = f"{start}:{min(start + step - 1, folder.last_uid)}"
            for uids in in_batches(sorted(self._client.search(["UID", span])), _MAILS_AT_ONCE):
                yield from self._fetch(folder, uids)

    def uid_before(self, folder: MailFolder, time: datetime) -> int:
        """A UID past which are all mails that have come since then, and few others."""
        self._return_to(folder)
        # The server counts whole days, in its own zone.
        recent = self._client.search(["SINCE", (time - timedelta(days=1)).date()])
        return min([folder.last_uid, *(uid - 1 for uid in recent)])

    def headers_of(self, folder: MailFolder, uid: int) -> bytes:
        """Empty if the mail is gone."""
        self._return_to(folder)
        found = self._client.fetch([uid], ["BODY.PEEK[HEADER]"])
        return found.get(uid, {}).get(b"BODY[HEADER]") or b""

    def add(self, role: str, data: bytes, flags: Sequence[str]) -> None:
        """Put a mail into the folder with this role, which is made if it is missing."""
        self._client.append(self._ensured(role), data, flags)

    def holds(self, role: str, message_id: str) -> bool:
        return bool((name := self.resolve(role)) and self._find(name, message_id, readonly=True))

    def archive(self, message_id: str) -> bool:
        """Move a mail out of the inbox. False if it is not there."""
        archive = self._ensured("Archive")
        if not (uids := self._find("INBOX", message_id, readonly=False)):
            return False
        if self._client.has_capability("MOVE"):
            self._client.move(uids, archive)
            return True
        self._client.copy(uids, archive)
        self._client.delete_messages(uids)
        # A plain EXPUNGE would also remove whatever else is marked as deleted.
        if self._client.has_capability("UIDPLUS"):
            self._client.uid_expunge(uids)
        return True

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        """Each folder's marks, and its name if it is at the top, in lower case."""
        found = {}
        for flags, separator, name in self._client.list_folders():
            marks = {each.decode().lower() for each in flags}
            own = str(name).removeprefix(f"INBOX{(separator or b'').decode()}")
            if "\\noselect" not in marks:
                found[str(name)] = {*marks, own.lower().lstrip("\\")}
        return found

    def _ensured(self, role: str) -> str:
        if name := self.resolve(role):
            return name
        prefix = ""
        with suppress(IMAPClientError, TypeError):
            prefix = self._client.namespace().personal[0][0]
        self._client.create_folder(prefix + role)
        del self._folders
        return prefix + role

    def _find(self, name: str, message_id: str, *, readonly: bool) -> list[int]:
        self._opened = None
        self._client.select_folder(name, readonly=readonly)
        if not _SEARCHABLE.fullmatch(message_id):
            return []
        return self._client.search(f'HEADER Message-ID "<{message_id}>"')

    def _return_to(self, folder: MailFolder) -> None:
        opened = self._opened
        if not (opened and opened.name == folder.name):
            opened = self.look_at(folder.name)
        if opened.validity != folder.validity:
            raise MailError("The mail server renumbered a folder while it was being read.")

    def _fetch(self, folder: MailFolder, uids: Sequence[int]) -> Iterator[FetchedMail]:
        self._return_to(folder)
        sizes = self._client.fetch(uids, ["RFC822.SIZE"])
        group, total = [], 0
        for uid in sorted(sizes):
            size = sizes[uid].get(b"RFC822.SIZE", 0)
            if group and total + size > _BYTES_AT_ONCE:
                yield from self._bodies(folder, group, total)
                group, total = [], 0
            group.append(uid)
            total += size
        yield from self._bodies(folder, group, total)

    def _bodies(self, folder: MailFolder, uids: list[int], size: int) -> Iterator[FetchedMail]:
        self._return_to(folder)
        part = "" if size <= LARGEST_BYTES else "HEADER"
        found = self._client.fetch(uids, ["INTERNALDATE", f"BODY.PEEK[{part}]"])
        for uid in sorted(found):
            # One that another program has just deleted comes with no text.
            if data := (fields := found.pop(uid)).get(f"BODY[{part}]".encode()):
                received = fields.get(b"INTERNALDATE") or datetime.now(UTC)
                yield FetchedMail(folder, uid, received, data, is_whole=not part)
