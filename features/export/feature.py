"""Backups, as `agent.backups`: the daily ones, restoring from one, and copies of a whole home."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ...agent.forks import fork_names, forks_kept_here
from ...config.editing import update_settings
from ...config.errors import EverthreadError, StorageError
from ...config.loading import load_settings, read_file
from ...config.paths import BACKUP_MANIFEST, Home
from ...config.settings import Settings
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview
from ...memory.health import Check
from ...record.database import has_record
from ...record.runs.run import TO_OWNER
from ...record.schema import leases
from ...tools.sandbox.workspace import copy_folder
from ..feature import Feature
from .backups import Backup, BackupStore
from .databases import copy_databases
from .read_only import readable
from .restoring import Restored, restore

if TYPE_CHECKING:
    from ...agent.core import Core

LOOK_SECONDS = 15.0

# What is rebuilt, lasts only while a process runs, or belongs to this folder alone.
_LEFT_OUT = (
    *("chroma", "uploads", "agents", "backups", "web-sessions", "mcp-tokens", BACKUP_MANIFEST),
    *("*.lock", "*.db", "*.db-wal", "*.db-shm", "*.sock"),
)


class Backups(Feature):
    """It must be the last part, so that its backup after an erasure has the others' changes."""

    def __init__(self, core: "Core") -> None:
        super().__init__(core)
        self.store = BackupStore(core.home, core.settings.backup)
        self.all = self.store.all

    def make(self) -> Backup:
        """Back this agent up now, and its forked agents. Returns its own backup."""
        if self.core.is_read_only:
            raise StorageError("This home is read-only. Name a folder to copy it to.")
        own, *forks = _stores(self.core.home, self.core.settings)
        made = own.make()
        for fork in forks:
            if has_record(fork.home):
                fork.make()
        return made

    async def attend(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            for problem in await asyncio.to_thread(self._make_due):
                await asyncio.to_thread(self._tell, problem)

    async def stop(self) -> None:
        """An owner who only ever runs short commands has backups too."""
        if not self.core.is_read_only:
            await asyncio.to_thread(self._make_due)

    def preview_forgetting(self, plan: Preview) -> None:
        store, record = self.store, self.core.memory.record
        if not plan and plan.target.matching and store.may_hold(record, plan.reach.matcher.is_in):
            plan.copies["backups"] = "the backups, which may hold it though the memory does not"
        if plan and (store.snapshots() or store.replaced()):
            plan.notes.append("The automatic backups are replaced by one without it.")
        if plan and store.replaced():
            plan.notes.append("What a restore set aside is deleted with them.")
        for folder in store.copies():
            plan.notes.append(f"The copy that you made in {folder} is not changed.")

    def erase(self, intent: Intent) -> None:
        self.store.note_erasures(self.core.memory.record)

    def tidy_up(self) -> None:
        if not self.core.is_read_only:
            self.store.replace_all()

    @staticmethod
    def examine(home: Home, settings: Settings) -> Iterator[Check]:
        for store in _stores(home, settings):
            if store.home == home:
                yield Check("backups", *store.verdict(settings.zone))
            elif has_record(store.home):
                yield Check(f"backups of {store.home.root.name}", *store.verdict(settings.zone))

    def _make_due(self) -> list[str]:
        stores = _stores(self.core.home, self.core.settings)
        return [problem for store in stores if (problem := store.make_if_due())]

    def _tell(self, problem: str) -> None:
        """Once a day, for an owner who sees neither the log nor the dashboard."""
        key = f"backup failed {datetime.now(UTC).date()} {problem}"
        with suppress(EverthreadError):  # The record may be too damaged to take it.
            self.core.say(f"No backup was made. {problem}", channel=TO_OWNER, key=key)


def restore_backup(home: Home, name: str | None = None) -> Restored:
    """Restore the backup or the copy of that name, by default the newest sound backup."""
    from ...agent.core import Core

    done = restore(BackupStore(home, load_settings(home).backup), name)
    with closing(Core(home)) as core:  # Opening it finishes any erasure.
        core.memory.indexer.semantic.reset()
    return done


def copy_home(home: Home, target: Path) -> None:
    """A copy that is consistent though the home is in use, and is a home too."""
    copy = Home(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An erasure half done in the copy would be finished there, but files would keep the text.
    with readable(home) as source, FileLock(source.root / "erasing.lock"):
        if has_record(source):
            copy_databases(source, copy, without=[leases])
            with suppress(OSError):  # So that the preview of an erasure can name it.
                BackupStore(source, load_settings(source).backup).note_copy(target)
        for path in source.root.iterdir():
            if any(map(path.match, _LEFT_OUT)):
                continue
            if path.is_dir():
                copy_folder(path, target / path.name)
            elif path.is_file():
                shutil.copy2(path, target / path.name)
    if "database_url" in read_file(copy.config):  # The copy has a record of its own.
        update_settings(copy, {"database_url": None})
    for name in () if home.parent else fork_names(home):
        copy_home(home.fork(name), copy.fork(name).root)


def _stores(home: Home, settings: Settings) -> list[BackupStore]:
    """The agent's own, then those of its forked agents."""
    forks = map(home.fork, forks_kept_here(home, settings))
    return [BackupStore(each, settings.backup) for each in (home, *forks)]
