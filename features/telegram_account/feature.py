"""Follows the owner's Telegram account now and then, and offers the tool that writes from it."""

import asyncio
import importlib
import logging
import time
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

from ...config.accounts import Account
from ...config.channels import TelegramAccountSettings
from ...config.errors import EverthreadError, SettingsError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.facts.backlog import BACKLOG_JOB
from ...memory.index.indexer import INDEX_JOB
from ...record.leases import Lease
from ...tools.taint import Objection, Section
from ...tools.tool import Arguments, Tool, ToolContext
from ..feature import Feature, FeatureContext, Periodic
from .account import TELEGRAM_ACCOUNT

if TYPE_CHECKING:
    from .following import OwnersChats

log = logging.getLogger(__name__)

_LOOK_SECONDS = 10


class TelegramAccount(Feature):
    """The owner's own Telegram account. One that is the agent's is a channel instead."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._due = 0.0

    def sync(self) -> int:
        """Fetch what is new now, and return how many messages that was."""
        return self.context.loop.run(self._follow())

    async def telegram_send(self, to: str, text: str) -> str:
        """Send a Telegram message as the owner to a followed chat. They are shown it first."""
        return await (await self._chats()).send(to, text)

    def tools(self) -> Iterable[Tool]:
        if not self._settings():
            return ()
        options = {"risk": "outward", "external": False, "category": "the owner's Telegram"}
        return [Tool.of(self.telegram_send, guard=_guard, **options)]

    def prompt(self) -> Section:
        if not (settings := self._settings()):
            return Section()
        text = f"These Telegram chats of the owner's are in memory: {', '.join(settings.follow)}."
        return Section(text, "owner", needs_tools=True)

    def periodic(self) -> Iterable[Periodic]:
        return [] if self.memory.home.parent else [Periodic(self._look, _LOOK_SECONDS)]

    @staticmethod
    def accounts() -> Iterable[Account]:
        return [TELEGRAM_ACCOUNT]

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        is_set_up = settings.telegram_account.phone and not home.parent
        return [TELEGRAM_ACCOUNT.check(home, settings)] if is_set_up else []

    def _settings(self) -> TelegramAccountSettings | None:
        settings = self.context.config.current().telegram_account
        is_followed = settings.is_set_up and settings.whose == "owner" and settings.follow
        return settings if is_followed and not self.memory.home.parent else None

    async def _chats(self) -> "OwnersChats":
        if not (settings := await asyncio.to_thread(self._settings)):
            raise SettingsError("No Telegram chat is followed. See telegram_account.follow.")
        # Telethon takes a second to import, which the loop must not wait for.
        following = await asyncio.to_thread(importlib.import_module, ".following", __package__)
        return following.OwnersChats(self.memory, settings)

    async def _look(self) -> None:
        if time.monotonic() < self._due or not (
            settings := await asyncio.to_thread(self._settings)
        ):
            return
        self._due = time.monotonic() + settings.check_seconds
        try:
            await self._follow()
        except SettingsError as error:
            await self._tell(f"I cannot follow your Telegram chats. {error}")
        except EverthreadError as error:
            log.warning("Telegram's chats were not fetched: %s", error)

    async def _follow(self) -> int:
        chats = await self._chats()
        try:
            async with Lease(self.memory.record, "telegram_account").held():
                await chats.follow()
        finally:
            if chats.stored:
                for job in (INDEX_JOB, BACKLOG_JOB):
                    await asyncio.to_thread(self.context.jobs.request, job)
        for problem in chats.problems:
            await self._tell(problem)
        return chats.stored

    async def _tell(self, text: str) -> None:
        """Say it, at most once a day."""
        key = f"telegram_account {datetime.now(self.memory.zone).date()} {text}"
        await asyncio.to_thread(self.context.say, text, key=key, quiet=True)


def _guard(context: ToolContext, arguments: Arguments) -> Objection:
    return Objection("It sends this message in your name.", each_time=True)
