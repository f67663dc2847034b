"""Copies a record into an empty one, from either kind of database to either."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from sqlalchemy import Connection, Table, func, inspect, select

from ..config.errors import StorageError
from ..memory.index import keywords
from .database import Record
from .schema import items, metadata

_BATCH = 2_000


def copy_record(
    source: Record, target: Record, progress: Callable[[str, int, int], None] = lambda *_: None
) -> int:
    """All or nothing, as the source was at one moment. Returns how many rows there were."""
    total = 0
    with source.read() as old, target.write() as new:
        if _count(new, items):
            raise StorageError(f"{target.backend.name} already holds a memory. Use an empty one.")
        tables = _known_tables(old)
        for table in reversed(tables):
            new.execute(table.delete())
        for table in tables:
            rows, done = _count(old, table), 0
            ordered = select(table).order_by(*table.primary_key)
            for batch in old.execute(ordered.execution_options(yield_per=_BATCH)).partitions():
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
    for table in metadata.tables.values() if db.dialect.name == "postgresql" else ():
        if (column := table.autoincrement_column) is not None:
            counter = func.pg_get_serial_sequence(table.name, column.name)
            db.execute(select(func.setval(counter, func.max(column))))


def every_table() -> list[Table]:
    """Each part of memory declares its own. Those that others refer to come first."""
    root = Path(__file__).parents[1]
    for folder in ("record", "memory", "features", "agent"):
        for path in (root / folder).rglob("*tables.py"):
            import_module(".".join(["everthread", *path.relative_to(root).with_suffix("").parts]))
    return metadata.sorted_tables


def _known_tables(db: Connection) -> list[Table]:
    tables = every_table()
    stored = set(inspect(db).get_table_names()).difference(metadata.tables)
    derived = ("alembic_", "keywords", "checkpoint")
    if unknown := sorted(name for name in stored if not name.startswith(derived)):
        raise StorageError(f"The record has a table that Everthread does not know: {unknown[0]}.")
    return tables


def _count(db: Connection, table: Table) -> int:
    return db.execute(select(func.count()).select_from(table)).scalar_one()
