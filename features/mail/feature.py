"""Checks for new mail, tells the owner when that fails, and offers the mail tools."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterable
from contextvars import Context
from datetime import datetime
from typing import TYPE_CHECKING

from ...config.accounts import Account
from ...config.errors import EverthreadError, SettingsError
from ...config.health import Check
from ...config.mail import MailSettings
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.facts.backlog import BACKLOG_JOB
from ...memory.importers.report import ImportReport
from ...memory.index.indexer import INDEX_JOB
from ...record.leases import Lease
from ...tools.mail.login import (
    AFTER_A_REFUSAL_SECONDS,
    MailError,
    MailLogin,
    MailLoginRefused,
    connect_again,
)
from ...tools.sandbox.attachments import AttachedFiles
from ...tools.sandbox.workspace import Workspace
from ...tools.taint import Section
from ...tools.tool import Tool
from ..feature import Feature, FeatureContext, Periodic
from .account import MAIL_ACCOUNT

if TYPE_CHECKING:
    from .tools import MailTools

log = logging.getLogger(__name__)

_LOOK_SECONDS = 5
_SEARCH_WAITS_SECONDS = 15
_FAILURES_BEFORE_A_NOTICE = 5
_NOTHING_LOST = "No mail is lost: it is fetched once this works again."


class MailFeature(Feature):
    """The owner's mailbox, as `agent.mail`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._tools: MailTools | None = None
        self._syncing: asyncio.Task[ImportReport] | None = None
        self._stop = threading.Event()
        self._failures, self._due = 0, 0.0
        self._refusal: MailLoginRefused | None = None

    def sync(self) -> ImportReport:
        """Fetch what is new now. It can be found by keyword when this returns."""
        if not (tools := self._current()):
            raise SettingsError(
                f"This agent has no mail account. {connect_again(self._settings())}"
            )
        return self.context.loop.run(self._fetch(tools.login))

    def tools(self) -> Iterable[Tool]:
        return tools.all if (tools := self._current()) else ()

    def prompt(self) -> Section:
        if not (address := self._settings().address):
            return Section()
        return Section(f"The owner's e-mail address is {address}.", "owner", needs_tools=True)

    def periodic(self) -> Iterable[Periodic]:
        seconds = min(_LOOK_SECONDS, self._settings().check_seconds)
        return [] if self.memory.home.parent else [Periodic(self._look, seconds)]

    async def stop(self) -> None:
        self._stop.set()
        if self._syncing:  # The batch in hand is stored before the record closes.
            await asyncio.wait([self._syncing], timeout=_SEARCH_WAITS_SECONDS)

    @staticmethod
    def accounts() -> Iterable[Account]:
        return [MAIL_ACCOUNT]

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        return [] if home.parent else [MAIL_ACCOUNT.check(home, settings)]

    def _settings(self) -> MailSettings:
        # A forked agent inherits the settings, but is to have a memory of its own.
        return MailSettings() if self.memory.home.parent else self.context.config.current().mail

    def _current(self) -> "MailTools | None":
        """The tools of the account as it is set now."""
        if not (settings := self._settings()).address:
            return None
        if not self._tools or self._tools.login.settings != settings:
            from .tools import MailTools

            home = self.memory.home
            workspace = Workspace(home.workspace, AttachedFiles(home).folder)
            self._tools = MailTools(MailLogin(settings, home), workspace, self._refresh)
            self._refusal, self._due = None, 0.0
        return self._tools

    async def _look(self) -> None:
        tools = await asyncio.to_thread(self._current)
        if tools and time.monotonic() >= self._due:
            await asyncio.wait([self._start(tools.login)])

    async def _refresh(self) -> str:
        """Fetch what is new for a search, if that is quick. Says what the search may lack."""
        assert self._tools
        if self._refusal and time.monotonic() < self._due:
            return f"New mail could not be fetched: {self._refusal}"
        task = self._start(self._tools.login)
        await asyncio.wait([task], timeout=_SEARCH_WAITS_SECONDS)
        if not task.done():
            return "Mail is still being fetched, so the newest may be missing."
        return f"New mail could not be fetched: {error}" if (error := task.exception()) else ""

    def _start(self, login: MailLogin[MailSettings]) -> "asyncio.Task[ImportReport]":
        if not self._syncing or self._syncing.done():
            # It may outlast the turn that asks for it, so it is not under that turn's lease.
            self._syncing = asyncio.create_task(self._fetch_and_tell(login), context=Context())
            self._syncing.add_done_callback(_log_failure)
        return self._syncing

    async def _fetch_and_tell(self, login: MailLogin[MailSettings]) -> ImportReport:
        self._due = time.monotonic() + login.settings.check_seconds
        try:
            report = await self._fetch(login)
        except (MailError, SettingsError) as error:
            await asyncio.to_thread(self._failed, error)
            raise
        self._failures, self._refusal = 0, None
        for note in report.notes:
            await asyncio.to_thread(self._tell, note)
        return report

    async def _fetch(self, login: MailLogin[MailSettings]) -> ImportReport:
        from .syncing import UNREADABLE_MAILS, MailSync

        sync = MailSync(self.memory, login, self._stop)
        try:
            async with Lease(self.memory.record, "mail").held():
                await asyncio.to_thread(sync.run)
        finally:
            if sync.report.imported:
                for job in (INDEX_JOB, BACKLOG_JOB):
                    await asyncio.to_thread(self.context.jobs.request, job)
            if bad := [each for each in sync.report.left_out if each.reason == UNREADABLE_MAILS]:
                named = "; ".join(f"{each.name} {each.cause}" for each in bad[:5])
                more = f"; and {len(bad) - 5} more" if bad[5:] else ""
                text = f"I could not read all new mail: {named}{more}. It is still on the server."
                await asyncio.to_thread(self._tell, text)
        return sync.report

    def _failed(self, error: MailError | SettingsError) -> None:
        self._failures += 1
        if isinstance(error, MailLoginRefused):
            self._refusal, self._due = error, time.monotonic() + AFTER_A_REFUSAL_SECONDS
        will_pass = type(error) is MailError and self._failures < _FAILURES_BEFORE_A_NOTICE
        if not will_pass:
            # The server's own words would make the conversation untrusted.
            problem = error.summary if isinstance(error, MailError) else error
            self._tell(f"I cannot check your mail. {problem} {_NOTHING_LOST}")

    def _tell(self, text: str) -> None:
        """Say it, at most once a day."""
        today = datetime.now(self.memory.zone).date()
        self.context.say(text, key=f"mail {today} {text}", quiet=True)


def _log_failure(task: "asyncio.Task[ImportReport]") -> None:
    if not task.cancelled() and (error := task.exception()):
        trace = None if isinstance(error, EverthreadError) else error
        log.warning("Mail was not fetched: %s", error, exc_info=trace)
