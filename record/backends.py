"""What differs between the record's two databases."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError

from ..config.errors import SettingsError, StorageError

_BUSY_SECONDS = 60
_WRITERS_LOCK = 0x45766572
_TEXT_COLUMNS = """
    SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.sql NOT LIKE 'CREATE VIRTUAL%' AND c.type IN ('TEXT', 'JSON')
"""


def is_damage(error: object) -> bool:
    """Whether SQLite reports a damaged file. A full-text index has its own code, for `reindex`."""
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CORRUPT_INDEX, sqlite3.SQLITE_NOTADB)
    return getattr(error, "sqlite_errorcode", None) in codes


class Sqlite:
    def __init__(self, path: Path, read_only: bool) -> None:
        self.name, self._path, self._read_only = str(path), path, read_only
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_SECONDS},
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure)

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None
        connection.executescript(
            "PRAGMA foreign_keys=1; PRAGMA secure_delete=1;"
            f"PRAGMA journal_size_limit=4000000; PRAGMA query_only={int(self._read_only)};"
        )

    def begin_reading(self, db: Connection) -> None:
        db.exec_driver_sql("BEGIN")

    def begin_writing(self, db: Connection, durable: bool) -> None:
        if db.info.get("durable") != durable:
            db.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            db.info["durable"] = durable
        db.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def migrating(self) -> Iterator[None]:
        # Changing the journal mode ignores the busy time-out, so first starts take turns.
        with FileLock(f"{self._path}.lock"):
            self._path.chmod(0o600)
            with self.engine.connect() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
            yield

    def scrub(self) -> None:
        """Vacuum. With `secure_delete` alone, a row that changed pages leaves a copy behind."""
        with self.engine.connect() as db:
            db.exec_driver_sql("VACUUM")
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StorageError(
                    f"{self.name}: another program keeps reading it, so erased text stays in its "
                    "log for now. Close that program and run any command."
                )

    def damage(self, db: Connection) -> str | None:
        for verdict in db.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all():
            if verdict != "ok" and "FTS5" not in verdict:
                return verdict.removeprefix("*** in database main ***")
        if row := db.exec_driver_sql("PRAGMA foreign_key_check").first():
            return f"a row of {row[0]} refers to one that is gone"
        # SQLite has no checksums, and the last page of a long text has no structure to check.
        for table, column in db.exec_driver_sql(_TEXT_COLUMNS).all():
            zeroed = f'substr(CAST("{column}" AS BLOB), -4) = zeroblob(4)'
            if db.exec_driver_sql(f'SELECT 1 FROM "{table}" WHERE {zeroed} LIMIT 1').first():
                return f"a text in {table} has lost its end"
        return None


class Postgres:
    def __init__(self, address: str) -> None:
        try:
            url = make_url(address).set(drivername="postgresql+psycopg")
        except (ArgumentError, ValueError):
            raise SettingsError("database_url cannot be read as an address.") from None
        # For messages, so it holds no password.
        self.name = f"PostgreSQL at {url.host or 'its socket'}, database {url.database}"
        self.engine = create_engine(
            url,
            connect_args={"connect_timeout": 10, "keepalives_idle": 15, "keepalives_count": 3},
            pool_size=8,
            max_overflow=12,
            pool_timeout=_BUSY_SECONDS,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    def begin_reading(self, db: Connection) -> None:
        db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def begin_writing(self, db: Connection, durable: bool) -> None:
        patience = f"SET LOCAL lock_timeout = '{_BUSY_SECONDS}s';"
        quick = "" if durable else "SET LOCAL synchronous_commit = off;"
        db.exec_driver_sql(f"{patience} {quick} SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")

    def migrating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def scrub(self) -> None:
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            quote = db.dialect.identifier_preparer.quote
            # ANALYZE too, because the planner's statistics hold samples of the texts.
            for table in inspect(db).get_table_names():
                db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {quote(table)}")

    def damage(self, db: Connection) -> str | None:
        if db.exec_driver_sql("SELECT 1 FROM pg_index WHERE NOT indisvalid").first():
            return "an index is not valid"
        return None
