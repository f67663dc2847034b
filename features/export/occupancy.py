"""Tells whether any process has a home open, even one whose record cannot be read."""

import socket
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from ...config.errors import InputError, StorageError, one_line
from ...config.paths import Home
from ...config.settings import Settings

_WAIT_SECONDS = 60
_MACHINE = "last-opened-on"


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
