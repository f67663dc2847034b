"""Topic slices and the shelf of episodes, as `agent.shelf`."""

import asyncio
import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from ...config.errors import EverthreadError, InputError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.budgets import Budgets
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, Target
from ...memory.quoting import defused
from ...record.items import PRIVATE
from ...record.runs.run import Run
from ...tools.taint import Section
from ...tools.tool import Tool, ToolContext
from ..feature import Confirmation, Feature, FeatureContext, JobHandler, Periodic
from . import catalogue, drafts, erasure, health
from .composer import refusing
from .entries import SHARED
from .episode import NOTHING, parse
from .shelves import Shelves
from .syncer import lock_of, shelves_of
from .topics.jobs import Topics
from .topics.slicer import current_messages
from .topics.timeline import Period, Unit, timeline

log = logging.getLogger(__name__)

_LOOK_SECONDS = 30
_OPEN_FOR = timedelta(days=7)


@dataclass(frozen=True)
class ShelfTools:
    """The tools' functions. The model reads their docstrings."""

    shelves: Shelves

    def shelf_read(self, context: ToolContext, name: str) -> str:
        """Open an episode or a page of the shelf's index, by its path or #id."""
        _require_private(context)
        text, told = self.shelves.open(name)
        context.sources += (entry.id for entry in told)
        if len(told) != 1 or text != (entry := told[0]).text:
            return defused(text)
        context.external = entry.origin in ("other", "external")
        heading = f"#{entry.id} {entry.name}"
        if entry.outdated:
            heading += " A fact that it rests on has changed since."
        if entry.state != "shelved":
            heading += f" It is {entry.state}."
        return defused(f"{heading}\n{text}")

    def shelf_draft(self, context: ToolContext, markdown: str, shelf: str = SHARED) -> str:
        """When asked to, draft an episode of this work for the owner to confirm.

        markdown: "# Title", then ## Digest (120 words at most), Done, Decided, Rejected, Errors,
        Open. Front matter may set category: topics, wrap-ups or experiments. shelf: a project.
        """
        _require_private(context)
        with refusing("The draft"):
            entry = self.shelves.checked(markdown, shelf)
        with context.memory.record.read() as db:
            messages = current_messages(db, context.run.thread_id)
        draft = drafts.propose(self.shelves, entry, messages, tainted=context.taint.tainted)
        if draft.state != "draft":
            return f"It is on the shelf already, as {draft.name}."
        return (
            f"Drafted as #{draft.id}. It is shelved once the owner confirms it: in the dashboard, "
            f"in Telegram, or with `everthread shelf confirm {draft.id}`."
        )


def _require_private(context: ToolContext) -> None:
    if context.scope.audience != PRIVATE:
        raise InputError("The shelf is private.")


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
        """Plan their erasure, for `agent.forget`. The messages that they were written from stay."""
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
            erasure.preview(
                self.syncer, plan, [self.memory.entities.get(each).name for each in named]
            )

    def erase(self, intent: Intent) -> None:
        if self.root.exists():
            erasure.erase(self.syncer, intent)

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
        return health.health_checks(home, settings.zone)

    @cached_property
    def _tools(self) -> tuple[Tool, Tool]:
        own, category = ShelfTools(self), "the shelf of episodes"
        return (
            Tool.of(own.shelf_read, risk="read", external=False, category=category),
            # A draft does nothing until the owner confirms it.
            Tool.of(own.shelf_draft, risk="contained", external=False, category=category),
        )

    def _pick_up_edits(self) -> None:
        """Sync, and only warn of a failure: a damaged shelf must not stop the conversation."""
        try:
            self.syncer.sync()
        except EverthreadError as error:
            if str(error) != self._complaint:
                log.warning("The shelf is not up to date: %s", error)
            self._complaint = str(error)
