"""Takes an agent's record and checkpoints from its home to PostgreSQL, or copies them back."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from ..config.editing import update_settings
from ..config.errors import InputError
from ..config.loading import load_settings, validate
from ..config.paths import Home
from ..memory.index.indexer import Progress, no_progress
from ..memory.record.copying import copy_record
from ..memory.record.database import Record, copy_database, place_of
from ..memory.record.schema import items


def move_to_server(home: Home, url: str | None, progress: Progress = no_progress) -> int:
    """The files are removed once the copy is whole, or `forget` would miss them. Returns rows."""
    given = validate({"database_url": url}, "The address") if url else load_settings(home)
    if not given.database_url:
        raise InputError("Give the database's address, or set database_url.")
    if not home.record.exists():
        raise InputError(f"{home.root} has no record to move.")
    _require_nobody_inside(home)
    address = given.database_url.get_secret_value()
    rows = _copy((home.record, home.checkpoints), (address, address), progress)
    update_settings(home, {"database_url": address})
    for path in (home.checkpoints, home.record):
        for suffix in ("-wal", "-shm", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    if load_settings(home).chroma.url:
        shutil.rmtree(home.chroma, ignore_errors=True)
    return rows


def copy_databases(home: Home, target: Home) -> None:
    """Give the target a consistent, embedded copy, while the agent runs."""
    if isinstance(place := place_of(home), str):
        _copy((place, place), (target.record, target.checkpoints), no_progress)
        return
    # Checkpoints first: one that is newer than the record would describe messages it lacks.
    if home.checkpoints.exists():
        copy_database(home.checkpoints, target.checkpoints)
    copy_database(home.record, target.record)


def _copy(
    source: tuple[Path | str, Path | str], target: tuple[Path | str, Path | str], progress: Progress
) -> int:
    from ..checkpoints.store import Checkpoints

    with closing(Record(source[0])) as old, closing(Record(target[0])) as new:
        rows = copy_record(old, new, progress)
        spoken_here = select(items.c.id).where(items.c.position > 0, items.c.fingerprint.is_(None))
        with new.read() as db:
            ids = db.scalars(spoken_here).all()
    with closing(Checkpoints(source[1])) as before, closing(Checkpoints(target[1])) as after:
        before.copy_into(after, ids)
    return rows


def _require_nobody_inside(home: Home) -> None:
    """Leaving the write-ahead mode works only when no other process has the file open."""
    try:
        with closing(sqlite3.connect(home.record, timeout=1)) as db:
            db.execute("PRAGMA journal_mode=DELETE")
            db.execute("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError:
        raise InputError("Another Everthread has this home open. Stop it first.") from None
