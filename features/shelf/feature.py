"""Topic slices and the shelf of episodes, as `agent.shelf`."""

import asyncio
import logging
import shutil
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from ...agent import erasure
from ...agent.worker import Handler
from ...config.errors import EverthreadError
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.budgets import Budgets
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, Target
from ...memory.health import Check
from ...record.runs.run import Run
from ...tools.taint import Section
from ..feature import Confirmation, Feature
from . import catalogue, checks, purging
from .shelves import Shelves
from .syncing import lock_of, shelves_of
from .topics.jobs import Topics
from .topics.timeline import Period, Unit, timeline

if TYPE_CHECKING:
    from ...agent.core import Core
    from ...tools.tool import Tool

log = logging.getLogger(__name__)

_LOOK_SECONDS = 30


class Shelf(Feature, Shelves):
    def __init__(self, core: "Core") -> None:
        Feature.__init__(self, core)
        Shelves.__init__(self, core.home, core.memory)
        self.topics = Topics(core, self)
        self._ceiling = core.settings.shelf.index_tokens
        self._section = ("", 0), Section()
        self._complaint = ""
        self._pick_up_edits()

    def timeline(
        self, by: Unit = "day", since: date | None = None, until: date | None = None
    ) -> list[Period]:
        """The days or weeks in which anything happened, newest first."""
        shelved = self.episodes()
        with self.core.memory.record.read() as db:
            return timeline(db, shelved, self.core.memory.zone, by, since, until)

    def preview_purge(self, *names: str | int) -> Preview:
        """For `agent.forget`. The messages that the episodes were written from stay."""
        return erasure.preview(self.core, Target([str(self.get(name).id) for name in names]))

    async def prepare(self) -> None:
        await asyncio.to_thread(self._pick_up_edits)
        context_tokens = (await self.core.turns()).services.models.main.context_tokens
        budgets = Budgets.of(self.core.settings, context_tokens)
        self._ceiling = min(self.core.settings.shelf.index_tokens, budgets.sections // 2)

    async def attend(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await asyncio.to_thread(self._pick_up_edits)

    def prompt(self) -> Section:
        key = self.syncer.version(), self._ceiling
        if key[0] and key != self._section[0]:
            entries = self._load("shelved", "expired")
            text = catalogue.section(entries, self._ceiling)
            self._section = key, Section.summing_up(text, (each.is_trusted for each in entries))
        return self._section[1]

    def tools(self) -> Iterable["Tool"]:
        read, draft = self._tools
        return [read, draft] if self.prompt().text else [draft]

    def after_turn(self, run: Run) -> None:
        self.topics.after_turn(run)

    def jobs(self) -> Mapping[str, Handler]:
        return self.topics.jobs()

    def confirmations(self) -> list[Confirmation]:
        return [
            Confirmation(f"shelf:{draft.id}", f"Shelve this episode? {draft.title}", draft.body)
            for draft in self.drafts()
        ]

    def confirm_choice(self, key: str, accept: bool) -> str:
        draft_id = key.removeprefix("shelf:")
        if accept:
            return f"Shelved as {self.confirm(draft_id).name}."
        self.reject(draft_id)
        return "The draft is discarded."

    def preview_forgetting(self, plan: Preview) -> None:
        if self.syncer.version() or self.root.exists():
            named = plan.target.entities if plan.target else []
            purging.preview(
                self.syncer, plan, [self.core.memory.entities.get(each).name for each in named]
            )

    def erase(self, intent: Intent) -> None:
        if self.root.exists():
            purging.erase(self.syncer, intent)

    def tidy_up(self) -> None:
        self._pick_up_edits()
        self._section = ("", 0), Section()
        self.topics.slice_again()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        if shelves_of(source).exists():
            with lock_of(source):
                shutil.copytree(shelves_of(source), shelves_of(copy), symlinks=True)

    @staticmethod
    def examine(home: Home, settings: Settings) -> Iterable[Check]:
        return checks.examine(home, settings.zone)

    @cached_property
    def _tools(self) -> "tuple[Tool, Tool]":
        from ...tools.tool import Tool
        from .tools import ShelfTools

        own = ShelfTools(self)
        return (
            Tool.of(own.shelf_read, risk="read", external=False),
            # A draft does nothing until the owner confirms it.
            Tool.of(own.shelf_draft, risk="contained", external=False),
        )

    def _pick_up_edits(self) -> None:
        """A damaged shelf must not stop the conversation."""
        try:
            self.syncer.sync()
        except EverthreadError as error:
            if str(error) != self._complaint:
                log.warning("The shelf is not up to date: %s", error)
            self._complaint = str(error)
