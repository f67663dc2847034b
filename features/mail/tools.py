"""The tools with which the model searches, reads, writes and files mail."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from email.message import EmailMessage
from functools import partial
from operator import itemgetter
from pathlib import PurePosixPath

from ...config.errors import EverthreadError, InputError
from ...memory import quoting
from ...memory.mail import stored
from ...memory.reading.mail.parsing import MailFile
from ...record.items import Item, parse_id
from ...tools.mail import smtp
from ...tools.mail.imap import open_mailbox
from ...tools.mail.login import MailError, MailLogin
from ...tools.sandbox.workspace import Workspace
from ...tools.taint import Objection
from ...tools.tool import Arguments, Tool, ToolContext

ATTACHED_BYTES = 25_000_000

_LISTED = 8
_GLIMPSE_CHARS = 200


class MailTools:
    """They know a mail by its id in memory, so what was erased is out of their reach."""

    def __init__(
        self, login: MailLogin, workspace: Workspace, refresh: Callable[[], Awaitable[str]]
    ) -> None:
        """`refresh` fetches new mail, and says why if it could not."""
        self.login, self._workspace, self._refresh = login, workspace, refresh
        tool = partial(Tool.of, category="the owner's e-mail")
        self.all = [
            tool(self.mail_search, risk="read", repeatable=True, core=True),
            tool(self.mail_read, risk="read", core=True),
            tool(self.mail_draft, risk="contained", external=False),
            tool(
                self.mail_send,
                risk="outward",
                external=False,
                guard=self._guard,
                core=True,
                subjects=lambda arguments: [arguments["in_reply_to"]],
            ),
            tool(self.mail_archive, risk="outward", external=False, subjects=itemgetter("ids")),
        ]

    async def mail_search(
        self, context: ToolContext, query: str = "", sender: str = "", skip: int = 0
    ) -> str:
        """List the owner's newest e-mails that hold all of a few keywords, or the newest of all."""
        problem = await self._refresh()
        listed = await asyncio.to_thread(_listing, context, query, sender, max(skip, 0))
        return f"{problem}\n{listed}".strip()

    def mail_read(self, context: ToolContext, id: int | str) -> str:
        """Read an e-mail and its attachments by #id."""
        with context.memory.record.read() as db:
            mail = stored.load_mail(db, parse_id(id))
            parts = [mail, *stored.documents_of(db, mail)]
            excerpts = [[each.id, 0, len(each.text or "")] for each in parts]
            context.sources += (each.id for each in parts)
            return "\n".join(quoting.quote_all(db, excerpts, context.memory.zone))

    def mail_draft(
        self,
        context: ToolContext,
        to: str,
        subject: str,
        body: str,
        cc: str = "",
        in_reply_to: int | str = "",
        attachments: list[str] | None = None,
    ) -> str:
        """Save an e-mail in Drafts, for the owner to send. Arguments as for mail_send."""
        message = self._composed(context, to, subject, body, cc, in_reply_to, attachments)
        with open_mailbox(self.login) as mailbox:
            mailbox.add("Drafts", bytes(message), ["\\Draft", "\\Seen"])
        return "It is in Drafts. Nothing was sent."

    def mail_send(
        self,
        context: ToolContext,
        to: str,
        subject: str,
        body: str,
        cc: str = "",
        in_reply_to: int | str = "",
        attachments: list[str] | None = None,
    ) -> str:
        """Send a plain-text e-mail as the owner, who is shown it first and need not be asked.

        To answer one, give its #id as in_reply_to. attachments are paths in /workspace.
        """
        message = self._composed(context, to, subject, body, cc, in_reply_to, attachments)
        try:
            smtp.send(self.login, message)
        except MailError:
            context.external = True  # It quotes the server.
            raise
        try:
            smtp.file_as_sent(self.login, message)
        except EverthreadError:
            return "Sent, but no copy could be put into the Sent folder. Do not send it again."
        return "Sent."

    def mail_archive(self, context: ToolContext, ids: list[int | str]) -> str:
        """Move e-mails, by #id, from the inbox to the archive."""
        with context.memory.record.read() as db:
            mails = [stored.load_mail(db, parse_id(each)) for each in ids]
        with open_mailbox(self.login) as mailbox:
            moved = {each.id: mailbox.archive(each.external_id or "") for each in mails}
        return " ".join(
            f"#{key} is archived." if done else f"#{key} was not found in the inbox."
            for key, done in moved.items()
        )

    def _composed(
        self,
        context: ToolContext,
        to: str,
        subject: str,
        body: str,
        cc: str,
        in_reply_to: int | str,
        attachments: list[str] | None,
    ) -> EmailMessage:
        references = []
        if in_reply_to:
            with context.memory.record.read() as db:
                answered = stored.load_mail(db, parse_id(in_reply_to))
                references = stored.references_for_reply(db, answered)
        files = [
            MailFile(PurePosixPath(path).name, self._workspace.read_bytes(path, ATTACHED_BYTES))
            for path in attachments or ()
        ]
        if sum(len(each.data) for each in files) > ATTACHED_BYTES:
            raise InputError(f"The attachments come to over {ATTACHED_BYTES // 10**6} MB.")
        settings, now = self.login.settings, datetime.now(context.memory.zone)
        return smtp.compose(
            settings, to, subject, body, sent=now, cc=cc, references=references, files=files
        )

    def _guard(self, context: ToolContext, arguments: Arguments) -> Objection | None:
        """A mail to the owner alone tells nobody anything, so a job may be allowed to send it."""
        people = [*smtp.recipients_in(arguments["to"]), *smtp.recipients_in(arguments["cc"])]
        own = (self.login.settings.address or "").lower()
        if all(each.addr_spec.lower() == own for each in people):
            return None
        return Objection("It sends this mail in your name.", each_time=True)


def _listing(context: ToolContext, query: str, sender: str, skip: int) -> str:
    with context.memory.record.read() as db:
        found = stored.find_mails(db, query, sender, _LISTED + 1, skip)
    if not found:
        return "No mail has all of these words. Try fewer, or memory_recall, which goes by meaning."
    context.sources += (each.id for each in found[:_LISTED])
    lines = [_glimpse(context, each) for each in found[:_LISTED]]
    if found[_LISTED:]:
        lines.append(f"There are older ones: skip={skip + _LISTED}.")
    return "\n".join(lines)


def _glimpse(context: ToolContext, mail: Item) -> str:
    text, _, envelope = (mail.text or "").rpartition("\n")
    start = f"{text[:_GLIMPSE_CHARS]}…" if len(text) > _GLIMPSE_CHARS else text
    heading = f"[#{mail.id}, {quoting.stamp(mail.time, context.memory.zone)}]"
    return quoting.as_one_line(f"{heading} {quoting.author(mail)}: {start} {envelope[:200]}")
