"""One automatic backup: a folder with an agent's databases and files, and a manifest of them."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, BaseModel

from ...config.paths import BACKUP_MANIFEST, Home, write_private
from ...memory.erasure.erasing import erasures
from .archive.contents import CODE_FOLDERS, FOLDERS
from .databases import Stamps, copy_databases, tables_in_transit

SETUP = ("config.toml", "plugins", "changes", "cloned-from")
"""A restore brings these back only where they are missing, so it revives no old key."""
MEMORY = tuple(name for name in (*FOLDERS, *CODE_FOLDERS) if name not in (*SETUP, "workspace"))
"""The files that go with the record. Not the workspace, which erasure does not reach."""

_SQLITE_HEADER_BYTES = 100
_COPY_ATTEMPTS = 3


class Manifest(BaseModel):
    made: AwareDatetime
    last_id: int
    """The record's newest item."""
    stamps: Stamps
    digests: dict[str, str]
    bytes: int


@dataclass(frozen=True)
class Snapshot:
    path: Path
    manifest: Manifest

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(path, Manifest.model_validate_json((path / BACKUP_MANIFEST).read_bytes()))
        except (OSError, ValueError):
            return None

    @classmethod
    def write(cls, home: Home, target: Path, last_id: int, previous: "Snapshot | None") -> Self:
        """Make one. Files that are as in `previous`, which must be intact, are links to its."""
        copy = Home(target)
        copy_databases(home, copy, (*tables_in_transit(), erasures))
        for lock in target.glob("*.lock"):
            lock.unlink()
        stamps, digests = _copy_settled_files(home, target, previous)
        for path in (copy.record, copy.checkpoints):
            if path.exists():
                digests[path.name] = _digest(path)
        size = sum((target / name).stat().st_size for name in digests)
        manifest = Manifest(
            made=datetime.now(UTC), last_id=last_id, stamps=stamps, digests=digests, bytes=size
        )
        write_private(target / BACKUP_MANIFEST, manifest.model_dump_json())
        return cls(target, manifest)

    def is_intact(self) -> bool:
        """Whether each file is as it was when the backup was made and checked."""
        try:
            files = self.manifest.digests.items()
            return all(_digest(self.path / name) == digest for name, digest in files)
        except OSError:
            return False


def stamps_of(root: Path) -> Stamps:
    stamps = {}
    for path in _paths(root):
        with suppress(FileNotFoundError):
            if _is_plain_file(root, path):
                about = path.stat()
                stamps[path.relative_to(root).as_posix()] = about.st_size, about.st_mtime_ns
    return stamps


def _copy_settled_files(
    home: Home, target: Path, previous: Snapshot | None
) -> tuple[Stamps, dict[str, str]]:
    """Copy again if a file changed meanwhile: a lock on the shelf would hold up a turn."""
    for _ in range(_COPY_ATTEMPTS - 1):
        stamps = stamps_of(home.root)
        digests = _copy_files(home.root, target, stamps, previous)
        if stamps == stamps_of(home.root):
            return stamps, digests
        for name in (*MEMORY, *SETUP):
            remove(target / name)
    stamps = stamps_of(home.root)
    return stamps, _copy_files(home.root, target, stamps, previous)


def _copy_files(
    root: Path, target: Path, stamps: Stamps, previous: Snapshot | None
) -> dict[str, str]:
    digests = {}
    for path in _paths(root):
        name = path.relative_to(root).as_posix()
        copy = target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            if name in stamps:
                digests[name] = _link(previous, name, stamps, copy) or _copy(path, copy)
            elif path.is_symlink() and name not in (*MEMORY, *SETUP):
                shutil.copy2(path, copy, follow_symlinks=False)
            elif path.is_dir():
                copy.mkdir(exist_ok=True)
    return digests


def _link(previous: Snapshot | None, name: str, stamps: Stamps, copy: Path) -> str | None:
    if previous and previous.manifest.stamps.get(name) == stamps[name]:
        with suppress(OSError):  # Some file systems have no hard links.
            copy.hardlink_to(previous.path / name)
            return previous.manifest.digests[name]
    return None


def _copy(path: Path, copy: Path) -> str:
    with path.open("rb") as old, copy.open("xb") as new:
        shutil.copyfileobj(old, new)
        new.flush()
        os.fsync(new.fileno())
    shutil.copystat(path, copy)
    return _digest(copy)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        # The header counts writes, so it differs between two copies of the same rows.
        start = file.read(_SQLITE_HEADER_BYTES)
        if start.startswith(b"SQLite format 3"):
            start = start[:24]
        digest = hashlib.sha256(start)
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _paths(root: Path) -> Iterator[Path]:
    for name in (*MEMORY, *SETUP):
        yield root / name
        for folder, folders, files in os.walk(root / name):
            folders[:] = [each for each in folders if each != "__pycache__"]
            yield from (Path(folder, each) for each in (*folders, *files))


def _is_plain_file(root: Path, path: Path) -> bool:
    """The owner may have linked the settings or a whole folder. No other link is followed."""
    return path.is_file() and (path.parent == root or not path.is_symlink())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onerror=_remove_protected)
    else:
        path.unlink(missing_ok=True)


def _remove_protected(_: object, path: str, __: object) -> None:
    """Windows does not delete a read-only file, such as git's objects are."""
    Path(path).chmod(0o700)
    Path(path).unlink()
