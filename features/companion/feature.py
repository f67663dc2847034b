"""The server's end: takes captures in, finds them again, and offers the desktop's hands."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Row

from ...config.errors import InputError, ModelError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, Target
from ...memory.facts.backlog import DOCUMENTS_LANE, IDLE_JOB
from ...memory.quoting import quote_all
from ...memory.search.candidates import Candidate
from ...memory.search.periods import period_asked
from ...memory.search.query import Query
from ...record.items import PRIVATE
from ...tools.tool import Tool, ToolContext
from ..feature import Feature, FeatureContext, Periodic

if TYPE_CHECKING:
    from .captures import Captures
    from .links import CompanionLink, CompanionLinks
    from .protocol import Capture
    from .tools import DesktopTools

log = logging.getLogger(__name__)

_IN_RECALL, _IN_RESULT = 5, 8
_EXPIRY_SECONDS, _PREPARE_SECONDS = 6 * 3600, 600


class Companions(Feature):
    """The owner's desktops, as `agent.companions`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.memory.search.unindexed.append(self._for_recall)

    @cached_property
    def links(self) -> "CompanionLinks":
        from .links import CompanionLinks

        return CompanionLinks(self.memory.home)

    @cached_property
    def captures(self) -> "Captures":
        from .captures import Captures

        return Captures(self.memory)

    @property
    def keep_days(self) -> int:
        return self.memory.settings.events.capture_days

    def receive(self, capture: "Capture") -> bool:
        """Store it, once. False if it cannot be transcribed now, and should come again."""
        from ...models.speech import transcribe

        if capture.time < self._oldest() or self.captures.has(capture):
            return True
        if capture.sound:
            hearing = transcribe(self.context.config.current(), capture.sound, "speech.wav")
            try:
                capture = capture.model_copy(update={"text": self.context.loop.run(hearing)})
            except InputError as error:
                log.warning("A companion's recording was dropped: %s", error)
                return True
            except ModelError as error:
                log.warning("A companion's recording waits: %s", error)
                return False
        # Under an erasure's lock, so that a capture is either in its plan or meets its bar.
        with FileLock(self.memory.home.root / "erasing.lock"):
            for bar in (bar for link in self._every_link() for bar in link.bars()):
                capture = bar.applied(self.memory.record, capture)
            self.captures.add(capture)
        if capture.is_owners:
            idle = self.memory.settings.memory.idle_seconds
            self.context.jobs.request(IDLE_JOB, delay=idle, thread=DOCUMENTS_LANE)
        return True

    def captured(
        self, since: datetime | None = None, until: datetime | None = None, app: str | None = None
    ) -> list[str]:
        """The ids of what was captured then, or in that application."""
        return [str(row.id) for row in self.captures.between(since, until, app)]

    def search(self, query: str, now: datetime) -> list[Row]:
        """The nearest captures, each with its `id` and `text`."""
        period = period_asked(query, now.astimezone(self.memory.zone))
        return self.captures.search(query, self._oldest(), None, period, insist=True)[:_IN_RESULT]

    def tools(self) -> Iterable[Tool]:
        if not self._is_set_up():
            return []
        return [Tool.of(self.desktop_recall, risk="read"), *self._hands.offered()]

    def desktop_recall(self, context: ToolContext, query: str) -> str:
        """Search what was on the owner's screen or was heard at their desk.
        Name the thing, and the day if you know it."""
        found = self.search(query, datetime.now(UTC))
        excerpts = [[row.id, 0, len(row.text)] for row in found]
        context.sources += (excerpt[0] for excerpt in excerpts)
        with self.memory.record.read() as db:
            return "\n".join(quote_all(db, excerpts, self.memory.zone)) or "Nothing was captured."

    def periodic(self) -> Iterable[Periodic]:
        return [
            Periodic(self.expire, _EXPIRY_SECONDS),
            Periodic(self.prepare, _PREPARE_SECONDS, at_start=False),
        ]

    def prepare(self) -> None:
        """Embed the windows' openings, which a question would have too little time for."""
        if self._is_set_up():
            self.captures.prepare()

    def expire(self) -> None:
        """Erase what has been kept for `events.capture_days`."""
        self.captures.expire(self._oldest())
        for link in self._every_link():
            link.drop_bars(timedelta(days=self.keep_days, hours=1).total_seconds())

    def chosen_by(self, target: Target) -> Iterable[str]:
        chosen = target.captures
        return self.captured(chosen.since, chosen.until, chosen.app) if chosen else ()

    def preview_erasure(self, plan: Preview) -> None:
        if not (plan.target.matching or plan.target.captures):
            return
        if links := [each for each in self._every_link() if plan or each.may_be_behind()]:
            from .bars import Bar

            names = " or ".join(link.name for link in links)
            key = Bar.of(self.memory.record, plan.target).key
            plan.copies[key] = f"whatever of it {names} has captured and not sent yet"

    def erase(self, intent: Intent) -> None:
        for link in self._every_link():
            from .bars import Bar

            for bar in Bar.among(intent.copies):
                link.add_bar(bar)

    def after_erase(self) -> None:
        for link in self._every_link():
            link.drop_messages()

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        from .links import CompanionLinks

        for link in CompanionLinks(home).all():
            yield Check(
                "companion", "ok" if link.status() else "note", f"{link.name}: {link.describe()}"
            )

    @cached_property
    def _hands(self) -> "DesktopTools":
        from .tools import DesktopTools

        return DesktopTools(self.context, self.links)

    def _is_set_up(self) -> bool:
        return (self.memory.home.root / "companions").exists()

    def _every_link(self) -> "list[CompanionLink]":
        return self.links.all() if self._is_set_up() else []

    def _oldest(self) -> datetime:
        return datetime.now(UTC) - timedelta(days=self.keep_days)

    def _for_recall(self, query: Query) -> list[Candidate]:
        """The captures that answer a private question about what was seen or heard."""
        scope = query.scope
        if scope.audience != PRIVATE or scope.kind or not self.captures.are_asked_for(query.text):
            return []
        since = max(self._oldest(), _time(scope.since or 0))
        until = _time(scope.until) if scope.until else None
        period = (_time(query.period[0]), _time(query.period[1])) if query.period else None
        found = self.captures.search(query.text, since, until, period, insist=False)
        return [
            Candidate(row.id, {"captures": rank}, {}, [0, len(row.text)])
            for rank, row in enumerate(found[:_IN_RECALL], 1)
            if scope.stored_before is None or row.id < scope.stored_before
        ]


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(max(seconds, 0), UTC)
