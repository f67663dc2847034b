"""Takes life events in: those that are sent, and those that appear in the watched folder."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...config.errors import InputError, ModelError, SettingsError
from ...config.health import Check
from ...config.limits import checked_name, storable
from ...config.paths import Home, user_path
from ...config.settings import Settings
from ...memory.documents.library import report_omissions, subjects_of
from ...memory.facts.backlog import BACKLOG_JOB
from ...memory.importers.report import ImportReport
from ...memory.index.indexer import INDEX_JOB
from ...memory.reading.content import Page
from ..feature import Feature, FeatureContext, JobHandler, Periodic
from . import folder
from .event import Fragment, LifeEvent, Unreadable, keep
from .folder import Watched

log = logging.getLogger(__name__)

SCAN_JOB = "read_folder"
LINK_CHARS = 2_000

_LOOK_SECONDS = 5
_REST_PER_LOOK = 400  # So that a large folder too takes a quarter of a percent of a core.


@dataclass
class Scan:
    stored: list[ImportReport]
    problems: dict[str, str]
    """For each file that cannot be read, why."""


class LifeEvents(Feature):
    """Stores events, and watches the folder that the owner has named."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        home, chosen = self.memory.home, self.memory.settings.events.folder
        self._record, self._next_look = self.memory.record, 0.0
        # A forked agent inherits the setting, but is to have a memory of its own.
        self.folder = None if home.parent or not chosen else home.root / user_path(chosen)
        self._one_at_a_time = asyncio.Lock()

    def add(self, event: LifeEvent) -> ImportReport:
        """Store it, once. It can be found by keyword when this returns."""
        if len(event.link) > LINK_CHARS:
            raise InputError(f"A link is at most {LINK_CHARS:,} characters.")
        name = checked_name(event.name.replace("\\", "/").rpartition("/")[2], "file")
        identity = storable(event.key) or hashlib.sha256(event.data).hexdigest()
        path = f"/events/{self._record.keyed_hash(identity, str(event.mine)).hex()[:12]}/{name}"
        event = replace(event, name=name, link=storable(event.link))
        return self.context.loop.run(self._take(event, path))

    def add_file(self, path: Path, *, mine: bool = False) -> ImportReport:
        path = user_path(path).resolve()
        event = folder.event_in(path, mine)
        return self.context.loop.run(self._take(event, storable(str(path))))

    def scan(self) -> Scan:
        """Read what is new in the folder now, and try again what could not be read."""
        if not self.folder:
            raise SettingsError(
                "No folder is watched. Run `everthread config set events.folder PATH`."
            )
        if not self.folder.is_dir():
            raise SettingsError(f"events.folder: {self.folder} is not a folder.")
        stored = self.context.loop.run(self.read_folder(now=True))
        return Scan(stored, self.problems())

    def problems(self) -> dict[str, str]:
        return folder.problems(self._record, self._root()) if self.folder else {}

    async def read_folder(self, *, now: bool = False) -> list[ImportReport]:
        stored = []
        for file in await asyncio.to_thread(self._unread, now):
            try:
                event = await asyncio.to_thread(folder.event_in, file.path, file.mine)
                stored.append(await self._take(event, storable(str(file.path)), file))
            except (InputError, ModelError) as error:
                is_unreadable = isinstance(error, Unreadable)
                problem = error.reason if is_unreadable else "could not be transcribed"
                log.warning("A file in the watched folder %s. See `everthread events`.", problem)
                await asyncio.to_thread(self._mark_failed, file, problem)
        return stored

    def jobs(self) -> Mapping[str, JobHandler]:
        return {SCAN_JOB: self.read_folder} if self.folder else {}

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._look, _LOOK_SECONDS)] if self.folder else []

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        if chosen := settings.events.folder:
            folder = home.root / user_path(chosen)
            if folder.is_dir() or home.parent:
                yield Check("events", "ok", f"{folder} is watched by the main agent")
            else:
                yield Check("events", "fault", f"events.folder: {folder} is not a folder")

    def _look(self) -> None:
        """Ask for the folder to be read if it has changed."""
        if time.monotonic() >= self._next_look:
            began = time.thread_time()
            if self._unread(False):
                self.context.jobs.request(SCAN_JOB)
            self._next_look = time.monotonic() + _REST_PER_LOOK * (time.thread_time() - began)

    def _root(self) -> Path:
        assert self.folder
        return self.folder.resolve()

    def _unread(self, now: bool) -> list[Watched]:
        found = folder.unread(self._record, self._root(), failed_too=now)
        home = self.memory.home.root.resolve()
        # Watching a folder that holds the home must not take in the agent's own keys.
        own = home if home.is_relative_to(self._root()) else None
        return [
            f for f in found if (now or f.is_settled) and not (own and f.path.is_relative_to(own))
        ]

    async def _take(self, event: LifeEvent, path: str, file: Watched | None = None) -> ImportReport:
        from .readers import read

        async with self._one_at_a_time:
            content = await read(event, self.context.config.current())
            report = ImportReport(path, kind=content.form)
            pages = content.document.pages if content.document else []
            if content.document:
                report_omissions(report, event.name, content.document)
            await asyncio.to_thread(self._store, event, content.fragments, pages, report, file)
        return report

    def _store(
        self,
        event: LifeEvent,
        fragments: list[Fragment],
        pages: list[Page],
        report: ImportReport,
        file: Watched | None,
    ) -> None:
        with self._record.write() as db:
            to_mine = keep(
                self._record, db, report.path, event, fragments, report, subjects_of(pages)
            )
            if file:
                folder.mark(db, file)
        self.context.jobs.request(INDEX_JOB)
        if to_mine:
            self.context.jobs.request(BACKLOG_JOB)

    def _mark_failed(self, file: Watched, problem: str) -> None:
        with self._record.write() as db:
            folder.mark(db, file, problem)
