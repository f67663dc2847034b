"""Finds the files of the watched folder that have changed. It never writes there."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Column, Connection, LargeBinary, Table, Text, select

from ...config.limits import storable
from ...record.database import Record
from ...record.schema import EXPORTED, metadata
from .event import LifeEvent, Unreadable, check_size

watched_files = Table(
    "watched_files",
    metadata,
    # Keyed hashes: of its path, and of its size and time of change.
    Column("path", LargeBinary, primary_key=True),
    Column("version", LargeBinary, nullable=False),
    Column("problem", Text),
    info=EXPORTED,
)


OWN_FOLDER = "mine"
SETTLING_SECONDS = 2

_UNFINISHED = ("~", ".tmp", ".part", ".partial", ".crdownload", ".download", ".swp")
_CLUTTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Watched:
    path: Path
    mine: bool
    changed: float
    key: bytes
    version: bytes

    @property
    def is_settled(self) -> bool:
        return not 0 <= time.time() - self.changed < SETTLING_SECONDS


def event_in(path: Path, mine: bool) -> LifeEvent:
    name = storable(path.name)
    try:
        stat = path.stat()
        check_size(name, stat.st_size)
        data = path.read_bytes()
    except OSError as error:
        raise Unreadable(name, f"cannot be read: {error.strerror}") from None
    return LifeEvent(
        name, data, mine, path.as_uri(), time=datetime.fromtimestamp(stat.st_mtime, UTC)
    )


def unread(record: Record, root: Path, *, failed_too: bool = False) -> list[Watched]:
    with record.read() as db:
        known = select(watched_files.c.path, watched_files.c.version)
        rows = db.execute(known.where(watched_files.c.problem.is_(None)) if failed_too else known)
        read = {row.path: row.version for row in rows}
    return [each for each in _files(record, root) if read.get(each.key) != each.version]


def problems(record: Record, root: Path) -> dict[str, str]:
    """For each file that could not be read, why."""
    with record.read() as db:
        failed = select(watched_files).where(watched_files.c.problem.is_not(None))
        why = {row.path: row.problem for row in db.execute(failed)}
    return {storable(str(e.path)): why[e.key] for e in _files(record, root) if e.key in why}


def mark(db: Connection, file: Watched, problem: str | None = None) -> None:
    db.execute(watched_files.delete().where(watched_files.c.path == file.key))
    db.execute(
        watched_files.insert(), {"path": file.key, "version": file.version, "problem": problem}
    )


def _files(record: Record, folder: Path, mine: bool | None = None) -> Iterator[Watched]:
    """The files under the folder. No link is followed: it could lead to any file of the owner's."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:  # A drive that is not mounted now may be later.
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith((".", "~")) or name.endswith(_UNFINISHED) or name in _CLUTTER:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(record, Path(entry), name == OWN_FOLDER if mine is None else mine)
        elif entry.is_file(follow_symlinks=False):
            try:
                stat = entry.stat()
            except OSError:
                continue
            key = record.keyed_hash(os.fsencode(entry.path).hex())
            version = record.keyed_hash(str(stat.st_size), str(stat.st_mtime_ns))
            yield Watched(Path(entry), bool(mine), stat.st_mtime, key, version)
