"""Opens the record and hands out transactions."""

import hmac
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, bindparam, create_engine, event, inspect, select
from sqlalchemy.exc import DatabaseError, IntegrityError

from ...config.errors import StorageError, one_line
from .schema import REVISION, properties

T = TypeVar("T")

_BUSY_SECONDS = 60
_PROPERTY = select(properties.c.value).where(properties.c.name == bindparam("name"))


class Record:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        # Threads queue here in microseconds; SQLite's own busy handler sleeps for milliseconds.
        self._writer = threading.Lock()
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_SECONDS},
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", self._configure)
        try:
            self._bring_up_to_date()
        except BaseException:
            self.close()
            raise

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None
        connection.executescript(
            "PRAGMA foreign_keys=1; PRAGMA secure_delete=1;"
            f"PRAGMA journal_size_limit=4000000; PRAGMA query_only={int(self._read_only)};"
        )

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent view of the record."""
        with self._transaction("BEGIN") as db:
            yield db

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """All of the block's changes, or none. Keep it short: other processes wait for it.

        Bookkeeping is not `durable`: it does not wait for the disk, and a power cut may undo it.
        """
        self.reread_hash_key()
        with self._writer, self._transaction("BEGIN IMMEDIATE", durable) as db:
            yield db

    @contextmanager
    def _transaction(self, begin: str, durable: bool | None = None) -> Iterator[Connection]:
        try:
            with self._engine.begin() as db:
                if durable is not None and db.info.get("durable") != durable:
                    db.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                    db.info["durable"] = durable
                db.exec_driver_sql(begin)
                yield db
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise StorageError(f"{self.path}: {one_line(error.orig)}.") from error

    def keyed_hash(self, *parts: str) -> bytes:
        """Recognises a text again without holding it. The key is this record's own."""
        return hmac.digest(self._hash_key, "\0".join(parts).encode(), "sha256")[:16]

    def reread_hash_key(self) -> None:
        """Restoring an export, perhaps in another process, brings that record's key."""
        vars(self).pop("_hash_key", None)

    @cached_property
    def _hash_key(self) -> bytes:
        with self.read() as db:
            return bytes.fromhex(get_property(db, "hash_key"))

    def scrub(self) -> None:
        """Rewrite the file and empty its write-ahead log, so that neither holds erased text.

        `secure_delete` is not enough: a row that moved to another page leaves a copy behind.
        """
        with self._writer, self._transaction("VACUUM") as db:
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StorageError(
                    f"{self.path}: another program keeps reading it, so erased text stays in its "
                    "log for now. Close that program and run any command."
                )

    def close(self) -> None:
        self._engine.dispose()

    def _revision(self) -> str | None:
        with self.read() as db:
            if not inspect(db).has_table("alembic_version"):
                return None
            return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def _bring_up_to_date(self) -> None:
        revision = self._revision()
        if revision == REVISION:
            return
        if revision and revision > REVISION:
            raise StorageError(
                f"{self.path} was written by a newer Everthread. Upgrade; nothing was changed."
            )
        if self._read_only:
            raise StorageError(f"{self.path} is not set up yet. Run `everthread reindex`.")
        from alembic import command
        from alembic.config import Config

        # Changing the journal mode ignores the busy time-out, so first starts take turns.
        with FileLock(f"{self.path}.lock"):
            self.path.chmod(0o600)
            with self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
            with self.write() as db:
                config = Config(attributes={"connection": db})
                folder = str(Path(__file__).with_name("migrations"))
                config.set_main_option("script_location", folder.replace("%", "%%"))
                with _MIGRATING:
                    command.upgrade(config, "head")
                if not get_property(db, "hash_key"):
                    set_property(db, "hash_key", secrets.token_hex(32))


# Alembic keeps the running migration in module-level state.
_MIGRATING = threading.Lock()


def copy_database(source: Path, target: Path) -> None:
    """A consistent copy of an SQLite file that may be in use."""
    target.touch(mode=0o600)
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def get_property(db: Connection, name: str) -> str:
    return db.scalar(_PROPERTY, {"name": name}) or ""


def set_property(db: Connection, name: str, value: str) -> None:
    db.execute(properties.delete().where(properties.c.name == name))
    db.execute(properties.insert(), {"name": name, "value": value})


def in_batches(values: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """The default size keeps an `IN (…)` under every database's limit on parameters."""
    for start in range(0, len(values), size):
        yield values[start : start + size]
