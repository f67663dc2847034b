"""Topic slices and the shelf of episodes, as `agent.shelf`."""

import asyncio
import logging
import shutil
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import cached_property

from ...config.errors import EverthreadError
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.budgets import Budgets
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, Target
from ...memory.health import Check
from ...record.runs.run import Run
from ...tools.taint import Section
from ...tools.tool import Tool
from ..feature import Confirmation, Feature, FeatureContext, JobHandler, Periodic
from . import catalogue, checks, purging
from .episode import NOTHING, parse
from .shelves import Shelves
from .syncing import lock_of, shelves_of
from .tools import ShelfTools
from .topics.jobs import Topics
from .topics.timeline import Period, Unit, timeline

log = logging.getLogger(__name__)

_LOOK_SECONDS = 30
_OPEN_FOR = timedelta(days=7)


class Shelf(Feature, Shelves):
    """The shelves, their section of the prompt, and the jobs that draft episodes."""

    def __init__(self, context: FeatureContext) -> None:
        Feature.__init__(self, context)
        Shelves.__init__(self, self.memory.home, self.memory)
        self.topics = Topics(context, self)
        self._ceiling = self.memory.settings.shelf.index_tokens
        self._section = ("", 0), Section()
        self._complaint = ""
        self._pick_up_edits()

    def timeline(
        self, by: Unit = "day", since: date | None = None, until: date | None = None
    ) -> list[Period]:
        """The days or weeks in which anything happened, newest first."""
        shelved = self.episodes()
        with self.memory.record.read() as db:
            return timeline(db, shelved, self.memory.zone, by, since, until)

    def preview_purge(self, *names: str | int) -> Preview:
        """For `agent.forget`. The messages that the episodes were written from stay."""
        return self.context.preview_erasure(Target([str(self.get(name).id) for name in names]))

    async def before_turn(self) -> None:
        await asyncio.to_thread(self._pick_up_edits)
        context_tokens = (await self.context.models.get()).main.context_tokens
        budgets = Budgets.of(self.memory.settings, context_tokens)
        self._ceiling = min(self.memory.settings.shelf.index_tokens, budgets.sections // 2)

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._pick_up_edits, _LOOK_SECONDS, at_start=False)]

    def prompt(self) -> Section:
        key = self.syncer.version(), self._ceiling
        if key[0] and key != self._section[0]:
            entries = self._load("shelved", "expired")
            text = catalogue.section(entries, self._ceiling)
            self._section = key, Section.summing_up(text, (each.is_trusted for each in entries))
        return self._section[1]

    def tools(self) -> Iterable[Tool]:
        read, draft = self._tools
        return [read, draft] if self.prompt().text else [draft]

    def after_turn(self, run: Run) -> None:
        self.topics.after_turn(run)

    def jobs(self) -> Mapping[str, JobHandler]:
        return self.topics.jobs()

    def briefing(self, now: datetime) -> Mapping[str, list[tuple[int, str]]]:
        since, still_open = now.astimezone(self.memory.zone).date() - _OPEN_FOR, []
        for each in self.episodes():
            if each.state == "shelved" and each.date >= since:
                points = parse(each.body).sections.get("Open", "")
                if not NOTHING.fullmatch(points):
                    line = " ".join(points.lstrip("-* ").split())
                    still_open.append((each.id, f"{each.title}: {line}"))
        return {"Still open": still_open}

    def confirmations(self) -> list[Confirmation]:
        return [
            Confirmation(str(draft.id), f"Shelve this episode? {draft.title}", draft.body)
            for draft in self.drafts()
        ]

    def resolve(self, key: str, accept: bool) -> str:
        if accept:
            return f"Shelved as {self.confirm(key).name}."
        self.reject(key)
        return "The draft is discarded."

    def preview_erasure(self, plan: Preview) -> None:
        if self.syncer.version() or self.root.exists():
            named = plan.target.entities if plan.target else []
            purging.preview(
                self.syncer, plan, [self.memory.entities.get(each).name for each in named]
            )

    def erase(self, intent: Intent) -> None:
        if self.root.exists():
            purging.erase(self.syncer, intent)

    def after_erase(self) -> None:
        self._pick_up_edits()
        self._section = ("", 0), Section()
        self.topics.slice_again()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        if shelves_of(source).exists():
            with lock_of(source):
                shutil.copytree(shelves_of(source), shelves_of(copy), symlinks=True)

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        return checks.examine(home, settings.zone)

    @cached_property
    def _tools(self) -> tuple[Tool, Tool]:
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
