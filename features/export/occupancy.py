"""Opening a home: who else has it open, and a stand-in for one that cannot be written."""

import shutil
import socket
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...config.errors import InputError, StorageError, one_line
from ...config.paths import Home
from ...config.settings import Settings
from ...record.database import has_record, open_record, place_of
from .databases import database_files

_NOT_LINKED = ("*.lock", "*.db", "*.db-wal", "*.db-shm", "chroma", "uploads", "web-sessions")
# Linked even if they are missing, so that a change fails rather than vanish with the stand-in.
_ALWAYS_LINKED = ("config.toml", "agents")
_WAIT_SECONDS = 60
_MACHINE = "last-opened-on"


@contextmanager
def readable(home: Home) -> Iterator[Home]:
    """The home itself or, if it is read-only, a stand-in.

    Opening a record takes lock files, a write-ahead log and perhaps a migration. So the stand-in
    has a copy of the record, in a private temporary folder, and links to the home's other files.
    """
    if not home.is_read_only:
        yield home
        return
    with tempfile.TemporaryDirectory(prefix="everthread-") as scratch:
        stand_in = Home(Path(scratch) / home.root.name, home.parent)
        try:
            stand_in.root.mkdir()
            for name in {*_ALWAYS_LINKED, *(path.name for path in home.root.iterdir())}:
                if not any(map(Path(name).match, _NOT_LINKED)):
                    _link(home.root / name, stand_in.root / name)
            if has_record(home) and isinstance(place_of(home), Path):
                _copy_record(home.record, stand_in.record)
                open_record(stand_in).close()  # Migrates it.
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{home.root} cannot be read: {one_line(error)}.") from error
        yield stand_in


def _link(path: Path, link: Path) -> None:
    try:
        link.symlink_to(path, path.is_dir())
    except OSError:  # Windows lets few users make links.
        if path.is_dir():
            shutil.copytree(path, link)
        elif path.exists():
            shutil.copyfile(path, link)


def _copy_record(source: Path, target: Path) -> None:
    files = database_files(source)
    if any(path.name.endswith("-shm") for path in files):  # Someone else may be writing it.
        address = f"{source.as_uri()}?mode=ro"
        with (
            closing(sqlite3.connect(address, uri=True)) as old,
            closing(sqlite3.connect(target)) as new,
        ):
            old.backup(new)
    else:
        for path in files:
            shutil.copyfile(path, target.with_name(path.name))


def occupy(home: Home) -> sqlite3.Connection:
    """Hold a shared lock until the result is closed. SQLite's locks work on every system."""
    try:
        lock = _connect(home, _WAIT_SECONDS)
        lock.execute("BEGIN").execute("SELECT * FROM sqlite_master")
    except sqlite3.Error as error:
        raise StorageError(f"{home.root} cannot be opened: {one_line(error)}.") from error
    if home.parent and not was_last_opened_here(home):
        with suppress(OSError):
            (home.root / _MACHINE).write_text(socket.gethostname(), encoding="utf-8")
    return lock


def forks_kept_here(home: Home, settings: Settings) -> list[str]:
    """The forked agents that this process may open unasked."""
    if home.parent:
        return []
    names = home.fork_names()
    if settings.database_url:  # Machines then share a home, but must not share an SQLite file.
        return [name for name in names if was_last_opened_here(home.fork(name))]
    return names


def was_last_opened_here(fork: Home) -> bool:
    with suppress(OSError, ValueError):
        return (fork.root / _MACHINE).read_text(encoding="utf-8") == socket.gethostname()
    return False


@contextmanager
def alone_in(home: Home) -> Iterator[None]:
    """Refuses if an agent has the home open, and makes any that starts meanwhile wait."""
    with closing(_connect(home, 1)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError("Another Everthread has this home open. Stop it first.") from None
        yield


def _connect(home: Home, seconds: float) -> sqlite3.Connection:
    path = home.root / "open.lock"
    return sqlite3.connect(path, seconds, isolation_level=None, check_same_thread=False)
