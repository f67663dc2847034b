"""Backups, as `agent.backups`: one a day, of this agent and of each forked one."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from ...config.errors import EverthreadError, StorageError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview
from ...record.database import has_record
from ..feature import Feature, FeatureContext, Periodic
from .backups import Backup, BackupStore
from .occupancy import forks_kept_here

LOOK_SECONDS = 15.0


class Backups(Feature):
    """Makes each agent's daily backup, and replaces them all after an erasure."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.store = BackupStore(self.memory.home, self.memory.settings.backup)
        self.all = self.store.all

    def make(self) -> Backup:
        """Back this agent up now, and its forked agents. Returns its own backup."""
        if self.memory.record.is_read_only:
            raise StorageError("This home is read-only. Name a folder to copy it to.")
        own, *forks = _stores(self.memory.home, self.memory.settings)
        made = own.make()
        for fork in forks:
            if has_record(fork.home):
                fork.make()
        return made

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._make_due_or_tell, LOOK_SECONDS, at_start=False)]

    async def stop(self) -> None:
        """An owner who only ever runs short commands has backups too."""
        if not self.memory.record.is_read_only:
            await asyncio.to_thread(self._make_due)

    def preview_erasure(self, plan: Preview) -> None:
        store, record = self.store, self.memory.record
        if not plan and plan.target.matching and store.may_hold(record, plan.reach.matcher.is_in):
            plan.copies["backups"] = "the backups, which may hold it though the memory does not"
        if plan and (store.snapshots() or store.replaced()):
            plan.notes.append("The automatic backups are replaced by one without it.")
        if plan and store.replaced():
            plan.notes.append("What a restore set aside is deleted with them.")
        for folder in store.copies():
            plan.notes.append(f"The copy that you made in {folder} is not changed.")

    def erase(self, intent: Intent) -> None:
        self.store.note_erasures(self.memory.record)

    def after_erase(self) -> None:
        if not self.memory.record.is_read_only:
            self.store.replace_all()

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterator[Check]:
        for store in _stores(home, settings):
            if store.home == home:
                yield Check("backups", *store.verdict(settings.zone))
            elif has_record(store.home):
                yield Check(f"backups of {store.home.root.name}", *store.verdict(settings.zone))

    def _make_due(self) -> list[str]:
        stores = _stores(self.memory.home, self.memory.settings)
        return [problem for store in stores if (problem := store.make_if_due())]

    def _make_due_or_tell(self) -> None:
        """A failure is told once a day, for an owner who sees neither the log nor the dashboard."""
        for problem in self._make_due():
            key = f"backup failed {datetime.now(UTC).date()} {problem}"
            with suppress(EverthreadError):  # The record may be too damaged to take it.
                self.context.say(f"No backup was made. {problem}", key=key)


def _stores(home: Home, settings: Settings) -> list[BackupStore]:
    """The agent's own, then those of its forked agents."""
    forks = map(home.fork, forks_kept_here(home, settings))
    return [BackupStore(each, settings.backup) for each in (home, *forks)]
