"""Copies an agent's record and checkpoints while it runs, and checks the copies."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, Table, func, inspect, select

from ...config.errors import StorageError, one_line
from ...config.paths import Home
from ...memory.index import keywords
from ...memory.index.indexer import Progress, no_progress
from ...record.backends import is_damage
from ...record.damage import RecordDamaged, damaged
from ...record.database import Record, copy_database, open_record, place_of
from ...record.schema import every_table, items, metadata

log = logging.getLogger(__name__)

_DERIVED = ("alembic_", "keywords", "checkpoint")
_BATCH_ROWS = 2_000

Place = Path | str
Stamps = dict[str, tuple[int, int]]
"""The size and modification time of each file, by its path in the home."""


def copy_databases(home: Home, target: Home, without: Sequence[Table] = ()) -> None:
    """Give the target a sound, embedded copy, less the rows of the tables in `without`.

    It is written anew, so it holds no byte of a row that was deleted.
    """
    open_record(home).close()  # Refuses a record that has been emptied.
    if isinstance(place := place_of(home), str):
        copy_between((place, place), (target.record, target.checkpoints))
    else:
        # Checkpoints first: one that is newer than the record would describe messages it lacks.
        if home.checkpoints.exists():
            _copy_checkpoints(home.checkpoints, target.checkpoints)
        try:
            copy_database(place, target.record)
        except sqlite3.Error as error:
            if is_damage(error):
                raise damaged(place, error) from error
            raise StorageError(f"{place} could not be copied: {one_line(error)}.") from error
    try:
        with closing(Record(target.record)) as copy:
            copy.verify()
            with copy.write() as db:
                for table in without:
                    db.execute(table.delete())
            copy.scrub()
    except RecordDamaged as error:
        raise damaged(home.record, error.cause) from error


def copy_between(
    source: tuple[Place, Place], target: tuple[Place, Place], progress: Progress = no_progress
) -> int:
    """Copy a record and its checkpoints row by row, to either kind of database. Returns rows."""
    from ...checkpoints.store import Checkpoints

    with closing(Record(source[0])) as old, closing(Record(target[0])) as new:
        rows = _copy_record(old, new, progress)
        spoken_here = select(items.c.id).where(items.c.position > 0, items.c.fingerprint.is_(None))
        with new.read() as db:
            ids = db.scalars(spoken_here).all()
    with closing(Checkpoints(source[1])) as before, closing(Checkpoints(target[1])) as after:
        before.copy_into(after, ids)
    return rows


def tables_in_transit() -> list[Table]:
    """Channels' queues also hold the words of forked agents, which are erased apart."""
    return [table for table, info in every_table().items() if info.fate == "in transit"]


def database_files(path: Path) -> list[Path]:
    """An SQLite file and its write-ahead log, as far as they exist."""
    files = (Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm"))
    return [each for each in files if each.exists()]


def record_stamps(home: Home) -> Stamps:
    """They change with the record. Empty on PostgreSQL, where only a copy can tell."""
    stamps = {}
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            if (about := Path(f"{home.record.resolve()}{suffix}").stat()).st_size:
                stamps[f"{home.record.name}{suffix}"] = about.st_size, about.st_mtime_ns
    return stamps


def _copy_checkpoints(source: Path, target: Path) -> None:
    """Damaged ones are left out, since a thread's state can be derived from the record."""
    try:
        copy_database(source, target)
        with closing(sqlite3.connect(target)) as db:
            db.execute("VACUUM")
    except sqlite3.Error as error:
        log.warning("%s is left out of the copy: %s", source, error)
        for each in database_files(target):
            each.unlink()


def _copy_record(source: Record, target: Record, progress: Progress) -> int:
    """Copy all or nothing into an empty record, as the source was at one moment. Counts rows."""
    total = 0
    with source.read() as old, target.write() as new:
        if _count(new, items):
            raise StorageError(f"{target.backend.name} already holds a memory. Use an empty one.")
        if unknown := unknown_tables(old):
            raise StorageError(
                f"Install the feature that keeps the table {unknown[0]}, or drop it."
            )
        tables = list(every_table())
        for table in reversed(tables):
            new.execute(table.delete())
        for table in tables:
            rows, done = _count(old, table), 0
            ordered = select(table).order_by(*table.primary_key)
            for batch in old.execute(ordered.execution_options(yield_per=_BATCH_ROWS)).partitions():
                new.execute(table.insert(), [row._asdict() for row in batch])
                progress(table.name, done := done + len(batch), rows)
            if _count(new, table) != rows:
                raise StorageError(f"The table {table.name} was not copied whole.")
            total += rows
        continue_numbering(new)
        keywords.rebuild(new)
    return total


def continue_numbering(db: Connection) -> None:
    """PostgreSQL's counters do not notice rows that came with ids of their own."""
    if db.dialect.name != "postgresql":
        return
    for table in metadata.tables.values():
        if (column := table.autoincrement_column) is not None:
            counter = func.pg_get_serial_sequence(table.name, column.name)
            db.execute(select(func.setval(counter, func.max(column))))


def unknown_tables(db: Connection) -> list[str]:
    """The record's tables that nothing declares, as of a feature that has been uninstalled."""
    stored = set(inspect(db).get_table_names()).difference(metadata.tables)
    return sorted(each for each in stored if not each.startswith(_DERIVED))


def _count(db: Connection, table: Table) -> int:
    return db.execute(select(func.count()).select_from(table)).scalar_one()
