"""Opens the record and hands out transactions."""

import hmac
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    Column,
    Connection,
    Delete,
    Executable,
    Row,
    Select,
    Table,
    Update,
    bindparam,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from ..config.errors import StorageError, one_line
from ..config.loading import load_settings
from ..config.paths import Home
from ..config.settings import Settings
from .backends import Postgres, Sqlite, is_damage
from .damage import RecordDamaged, damaged, lost
from .fencing import check_fences
from .projections import Projection
from .schema import REVISION, info_of, metadata, properties

T = TypeVar("T")

_HAS_RECORD = "has-record"
_PROPERTY = select(properties.c.value).where(properties.c.name == bindparam("name"))


class Record:
    """The database that holds all of an agent's memory."""

    def __init__(
        self,
        place: Path | str,
        projections: Sequence[Projection] = (),
        *,
        read_only: bool = False,
        if_empty: RecordDamaged | None = None,
    ) -> None:
        """`place` is an SQLite file, or the address of a PostgreSQL database.

        Without `projections`, no item can be stored, retired or erased.
        An empty one is set up, unless there is an error to raise `if_empty`.
        """
        self.projections = list(projections)
        self._place, self._read_only = place, read_only
        self._refusal = ""
        # Threads queue here in microseconds; SQLite's own busy handler sleeps for milliseconds.
        self._writer = threading.Lock()
        self.backend = Sqlite(place, read_only) if isinstance(place, Path) else Postgres(place)
        try:
            self._bring_up_to_date(if_empty)
            if not read_only:
                self._create_installed_tables()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent view of the record."""
        with self._storage_errors(), self.backend.engine.begin() as db:
            db.info["projections"] = self.projections
            self.backend.begin_reading(db)
            yield db

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """All of the block's changes, or none. Keep it short: other processes wait for it.

        Bookkeeping is not `durable`: it does not wait for the disk, and a power cut may undo it.
        A caller that has lost its lease gets `LeaseLost`.
        """
        if self._refusal:
            raise StorageError(self._refusal)
        self.reread_hash_key()
        with self._writer, self._storage_errors(), self.backend.engine.begin() as db:
            db.info["projections"] = self.projections
            self.backend.begin_writing(db, durable)
            check_fences(self, db)
            yield db

    @property
    def is_read_only(self) -> bool:
        return self._read_only or bool(self._refusal)

    def refuse_writes(self, reason: str) -> None:
        self._refusal = reason

    def verify(self) -> None:
        """Read all of the record, and raise an error if any of it is damaged."""
        with self.read() as db:
            cause = self.backend.damage(db)
        if cause and isinstance(self._place, Path):
            raise damaged(self._place, cause)
        if cause:
            raise StorageError(f"{self.backend.name} is damaged: {cause}.")

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DBAPIError, PoolTimeout) as error:
            cause = getattr(error, "orig", error)
            if is_damage(cause) and isinstance(self._place, Path):
                raise damaged(self._place, cause) from error
            raise StorageError(f"{self.backend.name}: {one_line(cause).rstrip('.')}.") from error

    def keyed_hash(self, *parts: str) -> bytes:
        """A hash that recognises a text without holding it. The key is this record's own."""
        return hmac.digest(self._hash_key, "\0".join(parts).encode(), "sha256")[:16]

    def reread_hash_key(self) -> None:
        """Drop the cached key: restoring an export, perhaps in another process, brings another."""
        vars(self).pop("_hash_key", None)

    @cached_property
    def _hash_key(self) -> bytes:
        with self.read() as db:
            return bytes.fromhex(get_property(db, "hash_key"))

    def scrub(self) -> None:
        """Rewrite the stored rows, so that no erased text is left among them."""
        with self._writer, self._storage_errors():
            self.backend.scrub()

    def close(self) -> None:
        self.backend.engine.dispose()

    def _revision(self) -> str | None:
        with self.read() as db:
            if not inspect(db).has_table("alembic_version"):
                return None
            return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def _create_installed_tables(self) -> None:
        if tables := [t for t in metadata.tables.values() if not info_of(t).migrated]:
            with self.write(durable=False) as db:
                metadata.create_all(db, tables)

    def _bring_up_to_date(self, if_empty: RecordDamaged | None) -> None:
        revision = self._revision()
        if revision == REVISION:
            return
        if not revision and if_empty:
            raise if_empty
        if revision and revision > REVISION:
            raise StorageError(
                f"{self.backend.name} was written by a newer Everthread. "
                "Upgrade; nothing was changed."
            )
        if self._read_only:
            raise StorageError(f"{self.backend.name} is not set up yet. Run `everthread reindex`.")
        from alembic import command
        from alembic.config import Config

        with self._storage_errors(), self.backend.migrating(), self.write() as db:
            config = Config(attributes={"connection": db})
            folder = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", folder.replace("%", "%%"))
            with _MIGRATING:
                command.upgrade(config, "head")
            if not get_property(db, "hash_key"):
                set_property(db, "hash_key", secrets.token_hex(32))


# Alembic keeps the running migration in module-level state.
_MIGRATING = threading.Lock()


def open_record(
    home: Home,
    settings: Settings | None = None,
    projections: Sequence[Projection] = (),
    *,
    read_only: bool = False,
) -> Record:
    """The home's record. A new one is made only for a home that never had one."""
    had_record, place = _had_record(home), place_of(home, settings)
    name = place if isinstance(place, Path) else "The database at database_url"
    if_empty = lost(home, name) if had_record else None
    record = Record(place, projections, read_only=read_only, if_empty=if_empty)
    if not (read_only or (home.root / _HAS_RECORD).exists()):
        with suppress(OSError):
            (home.root / _HAS_RECORD).touch()
    return record


def place_of(home: Home, settings: Settings | None = None) -> Path | str:
    """The home's record file, or its server's address."""
    if not (url := (settings or load_settings(home)).database_url):
        # Before SQLite sees it, which would delete the write-ahead log of an empty file.
        if _had_record(home) and not (home.record.exists() and home.record.stat().st_size):
            raise lost(home, home.record)
        return home.record
    if home.record.exists():
        raise StorageError(
            f"database_url is set, but this home's memory is in {home.record}. "
            "`everthread move` takes it to the server."
        )
    return url.get_secret_value()


def has_record(home: Home) -> bool:
    """Whether the home has a record, or should have."""
    return home.record.exists() or _had_record(home) or bool(load_settings(home).database_url)


def _had_record(home: Home) -> bool:
    """Whether any file is there that is made only once the record is set up."""
    traces = (home.root / _HAS_RECORD, home.checkpoints, home.chroma, home.backups / "state.json")
    return any(path.exists() for path in traces)


def upsert(table: Table, finish: Callable[[Any], Executable]) -> Callable[[Connection], Executable]:
    """An insert for either dialect, which `finish` completes with ON CONFLICT."""

    @cache
    def built(dialect: str) -> Executable:
        return finish(import_module(f"sqlalchemy.dialects.{dialect}").insert(table))

    return lambda db: built(db.dialect.name)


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
    """Slices of the values. The default size keeps an `IN (…)` under every database's limit."""
    for start in range(0, len(values), size):
        yield values[start : start + size]


def select_in(db: Connection, query: Select, column: Column, values: Iterable[Any]) -> list[Row]:
    """The query's rows in which the column has one of these values, however many they are."""
    batches = in_batches(list(values))
    return [row for batch in batches for row in db.execute(query.where(column.in_(batch)))]


def change_in(
    db: Connection, change: Update | Delete, column: Column, values: Iterable[Any]
) -> None:
    for batch in in_batches(list(values)):
        db.execute(change.where(column.in_(batch)))
