"""The server's end: takes captures in, finds them again, and offers the desktop's hands."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from ...config.errors import InputError, ModelError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.facts.backlog import DOCUMENTS_LANE, EXTRACT_JOB
from ...memory.quoting import quote_all
from ...memory.search.candidates import Candidate
from ...memory.search.periods import period_asked
from ...memory.search.query import Query
from ...record.items import PRIVATE
from ...tools.tool import Tool, ToolContext
from ..feature import Feature, FeatureContext, Periodic

if TYPE_CHECKING:
    from .captures import Captures
    from .links import CompanionLinks
    from .protocol import Capture
    from .tools import DesktopTools

log = logging.getLogger(__name__)

_IN_RECALL, _IN_RESULT = 3, 6
_EXPIRY_SECONDS = 6 * 3600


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
        text = capture.text
        if capture.sound:
            hearing = transcribe(self.context.config.current(), capture.sound, "speech.wav")
            try:
                text = self.context.loop.run(hearing)
            except InputError as error:
                log.warning("A companion's recording was dropped: %s", error)
                return True
            except ModelError as error:
                log.warning("A companion's recording waits: %s", error)
                return False
        self.captures.add(capture, text)
        if capture.is_owners:
            idle = self.memory.settings.memory.idle_seconds
            self.context.jobs.request(EXTRACT_JOB, delay=idle, lane=DOCUMENTS_LANE)
        return True

    def captured(
        self, since: datetime | None = None, until: datetime | None = None, app: str | None = None
    ) -> list[str]:
        """The ids of what was captured then, or in that application, for `preview_forgetting`."""
        return [str(row.id) for row in self.captures.between(since, until, app)]

    def tools(self) -> Iterable[Tool]:
        if not self._is_set_up():
            return []
        return [Tool.of(self.desktop_recall, risk="read"), *self._hands.offered()]

    def desktop_recall(self, context: ToolContext, query: str) -> str:
        """Search what was on the owner's screen or was heard at their desk.
        Name the thing, and the day if you know it."""
        period = period_asked(query, datetime.now(self.memory.zone))
        since, until = period or (self._oldest(), None)
        found = self.captures.search(query, max(since, self._oldest()), until, insist=True)
        excerpts = [[row.id, 0, len(row.text)] for row in found[:_IN_RESULT]]
        context.sources += (excerpt[0] for excerpt in excerpts)
        with self.memory.record.read() as db:
            return "\n".join(quote_all(db, excerpts, self.memory.zone)) or "Nothing was captured."

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self.expire, _EXPIRY_SECONDS)]

    def expire(self) -> None:
        """Erase what has been kept for `events.capture_days`."""
        self.captures.expire(self._oldest())

    def after_erase(self) -> None:
        for link in self.links.all() if self._is_set_up() else ():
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

    def _oldest(self) -> datetime:
        return datetime.now(UTC) - timedelta(days=self.keep_days)

    def _for_recall(self, query: Query) -> list[Candidate]:
        """The captures that answer a private question about what was seen or heard."""
        from .captures import asks_about_captures

        scope = query.scope
        if scope.audience != PRIVATE or scope.kind or not asks_about_captures(query.text):
            return []
        starts, ends = [scope.since], [scope.until]
        if query.period:
            starts.append(query.period[0])
            ends.append(query.period[1])
        since = max([self._oldest(), *(datetime.fromtimestamp(x, UTC) for x in starts if x)])
        until = min((datetime.fromtimestamp(x, UTC) for x in ends if x), default=None)
        found = self.captures.search(query.text, since, until, insist=False)
        return [
            Candidate(row.id, {"captures": rank}, {}, [0, len(row.text)])
            for rank, row in enumerate(found[:_IN_RECALL], 1)
            if scope.stored_before is None or row.id < scope.stored_before
        ]
