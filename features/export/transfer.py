"""Export and backup. Restoring an export is an import."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import SecretStr

from ...config.editing import update_settings
from ...config.errors import InputError, StorageError, one_line
from ...config.loading import load_settings, read_file, validate
from ...config.members import read_roster
from ...config.paths import BACKUP_MANIFEST, Home, StrPath, user_path
from ...memory.index.indexer import Progress, no_progress
from ...memory.memory import Memory
from ...record.database import has_record
from ...record.schema import leases
from ...tools.sandbox.workspace import copy_folder
from ..feature import Feature
from .archive.writer import Export, ExportReport
from .backups import BackupStore
from .databases import copy_databases
from .occupancy import readable

# What is rebuilt, lasts only while a process runs, or belongs to this folder alone.
_LEFT_OUT = (
    *("chroma", "uploads", "agents", "backups", "web-sessions", "mcp-tokens", BACKUP_MANIFEST),
    *("channels", "companions", "desktop"),
    *("members", "*.lock", "*.db", "*.db-wal", "*.db-shm", "*.sock"),
)


class Transfer(Feature):
    """Writes exports and exact copies, as `agent.transfer`."""

    def export(self, folder: StrPath, progress: Progress = no_progress) -> ExportReport:
        """Write everything but the settings into a new or empty folder, forked agents included."""
        home = self.memory.home
        with self._filling(folder) as target:
            names, secrets = [] if home.parent else home.fork_names(), _secrets_of(self.memory)
            for name in names:
                with self.context.open_memory(home.fork(name)) as fork:
                    secrets |= _secrets_of(fork)
                    _export(fork, target / "agents" / name, secrets, progress)
            report = _export(self.memory, target, secrets, progress)
        report.agents = names
        return report

    def backup(self, folder: StrPath) -> Path:
        """Copy the home, with its settings and keys, into a new or empty folder."""
        with self._filling(folder) as target:
            copy_home(self.memory.home, target)
        return target

    @contextmanager
    def _filling(self, folder: StrPath) -> Iterator[Path]:
        """A folder that only the owner can read, which is removed again if the block fails."""
        target, home = user_path(folder).absolute(), self.memory.home.parent or self.memory.home
        resolved = target.resolve()
        if (
            resolved.is_relative_to(home.root.resolve())
            and home.uploads.resolve() not in resolved.parents
        ):
            raise InputError(f"{target} is inside the home folder. Choose a place outside it.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} is not an empty folder. Name a new one.")
        try:
            target.mkdir(mode=0o700, parents=True, exist_ok=True)
            target.chmod(0o700)
            yield target
        except BaseException as error:
            shutil.rmtree(target, ignore_errors=True)
            if isinstance(error, OSError):
                raise StorageError(f"{target} could not be written: {one_line(error)}.") from error
            raise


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
    if not home.parent:
        for name in home.fork_names():
            copy_home(home.fork(name), copy.fork(name).root)
    if home == home.install and home.roster.exists():
        _copy_members(home, copy)


def _copy_members(home: Home, copy: Home) -> None:
    for member in read_roster(home).members:
        copy_home(home.of_member(member.name), copy.of_member(member.name).root)
    for path in (*home.members.glob(".*.json"), *home.members.glob(".shared/*.json")):
        target = copy.root / path.relative_to(home.root)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy2(path, target)


def _export(memory: Memory, folder: Path, secrets: set[str], progress: Progress) -> ExportReport:
    memory.personalities.all()  # Keeps any edit of the owner's as a version.
    memory.upkeep.wait()
    memory.upkeep.find_entities(progress)
    with FileLock(memory.home.root / "erasing.lock"):
        return Export(folder, secrets).write(memory.record, memory.home, progress)


def _secrets_of(memory: Memory) -> set[str]:
    """The keys to leave out of an export, less those too plain to look for, such as `ollama`."""
    first = memory.home.parent or memory.home
    # The environment may have set aside a key that the file still has.
    in_file = {key: each for key, each in read_file(first.config).items() if key != "fork_agent"}
    both = [memory.settings.model_dump(), validate(in_file, str(first.config)).model_dump()]
    values = [*_secret_values(both), os.environ.get("OPENAI_API_KEY", "")]
    if (token := first.token).exists():
        values.append(token.read_text(encoding="utf-8").strip())
    return {
        each
        for value in values
        for each in (value, value.removeprefix("Bearer "))
        if len(each) >= (12 if each.isalpha() else 8) and not each.startswith(("/", "~", "."))
    }


def _secret_values(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict):
        yield from _secret_values(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secret_values(each)
