"""Replaces an agent's record: with a backup, or with a copy of it on PostgreSQL."""

import itertools
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection

from ...config.editing import update_settings
from ...config.errors import InputError, StorageError, one_line
from ...config.loading import load_settings, validate
from ...config.paths import Home, user_path
from ...memory.erasure.erasing import erasures
from ...memory.index.indexer import Progress, no_progress
from ...record.damage import RecordDamaged, lost
from ...record.database import Record
from ...record.items import PRIVATE
from ...record.runs import ledger
from ...record.schema import items
from ...record.storing import LAST_ID
from ...tools.sandbox.workspace import copy_folder
from .backups import REPLACED, BackupStore, erasure_count
from .databases import copy_between, database_files, tables_in_transit
from .occupancy import alone_in
from .snapshots import MEMORY, SETUP, Snapshot, remove

_IF_MISSING = (*SETUP, "workspace", "agents", "members")


def move_to_server(home: Home, url: str | None, progress: Progress = no_progress) -> int:
    """Copy the record to PostgreSQL and count its rows. The files go: `forget` would miss them."""
    given = validate({"database_url": url}, "The address") if url else load_settings(home)
    if not given.database_url:
        raise InputError("Give the database's address, or set database_url.")
    if not home.record.exists():
        raise InputError(f"{home.root} has no record to move.")
    address = given.database_url.get_secret_value()
    with alone_in(home):
        with closing(Record(home.record, if_empty=lost(home, home.record))) as record:
            record.verify()
        rows = copy_between((home.record, home.checkpoints), (address, address), progress)
        update_settings(home, {"database_url": address})
        for path in reversed([*database_files(home.record), *database_files(home.checkpoints)]):
            path.unlink()
    if load_settings(home).chroma.url:
        shutil.rmtree(home.chroma, ignore_errors=True)
    return rows


@dataclass
class Restored:
    source: Path
    made: datetime
    kept: Path | None
    """The folder with what was replaced."""
    skipped: list[str] = field(default_factory=list)
    """Newer backups that are damaged."""
    finished_erasure: bool = False


def restore(store: BackupStore, name: str | None = None) -> Restored:
    """Restore the backup or the folder of that name, or else the newest sound backup."""
    home, skipped = store.home, []
    if home.is_read_only:
        raise StorageError(f"{home.root} is read-only, so nothing can be restored into it.")
    sources = [_named(store, name)] if name else [each.path for each in store.snapshots()]
    if not sources:
        raise InputError(f"{home.root} has no backup. Name the folder of a copy, if you have one.")
    home.create()
    stage = Home(store.folder / ".restoring")
    with alone_in(home), store.locked():
        try:
            for source in sources:
                if _stage(store, source, stage):
                    made, erasing = _time_of(source), bool(store.state().unfinished_erasures)
                    kept = _move_in(store, stage)
                    return Restored(source, made, None if erasing else kept, skipped, erasing)
                skipped.append(source.name)
        except OSError as error:
            raise StorageError(f"The restore failed: {one_line(error)}. Run it again.") from error
        finally:
            remove(stage.root)
    raise StorageError(f"Nothing was changed, since there is damage in {', '.join(skipped)}.")


def _named(store: BackupStore, name: str) -> Path:
    own = store.folder / name
    source = (own if own.is_dir() else user_path(name)).absolute()
    if not Home(source).record.exists():
        raise InputError(f"{name} is not a backup. See `everthread backup list`.")
    if source.resolve() == store.home.root.resolve():
        raise InputError(f"{name} is the home itself.")
    is_ours = source.resolve().parent == store.folder.resolve()
    if not is_ours and erasure_count(Home(source)) < erasure_count(store.home):
        raise InputError(
            f"{name} may hold what you have since had forgotten, so it is not restored here. "
            "To use it all the same, give it as --home."
        )
    return source


def _time_of(source: Path) -> datetime:
    if snapshot := Snapshot.read(source):
        return snapshot.manifest.made
    return datetime.fromtimestamp(Home(source).record.stat().st_mtime, UTC)


def _stage(store: BackupStore, source: Path, stage: Home) -> bool:
    """Make a checked copy of the backup beside the home's files. False if it is damaged."""
    snapshot, home = Snapshot.read(source), store.home
    if (snapshot and not snapshot.is_intact()) or not Home(source).record.stat().st_size:
        return False
    remove(stage.root)
    store.folder.mkdir(mode=0o700, exist_ok=True)
    stage.root.mkdir(mode=0o700)
    for path in (*database_files(Home(source).record), *database_files(Home(source).checkpoints)):
        shutil.copyfile(path, stage.root / path.name)
        (stage.root / path.name).chmod(0o600)
    try:
        with closing(Record(stage.record)) as record:
            record.verify()
            with record.write() as db:
                _prepare(db, store)
    except RecordDamaged:
        return False
    for name in (*MEMORY, *(each for each in _IF_MISSING if _is_missing(home.root / each))):
        if (source / name).is_dir():
            copy_folder(source / name, stage.root / name)
        elif (source / name).is_file():
            shutil.copy2(source / name, stage.root / name)
    return True


def _prepare(db: Connection, store: BackupStore) -> None:
    for table in tables_in_transit():
        db.execute(table.delete())
    # What was under way then has ended since, and would send its mail again.
    ledger.cancel_all(db)
    for intent in store.state().unfinished_erasures:
        db.execute(erasures.insert(), {"intent": intent})
    # An id that the owner or the bot has seen must not come to mean another message.
    used = max(_last_id_in(store.home), store.state().last_id)
    if used > db.execute(LAST_ID).scalar_one():
        tombstone = {"kind": "schedule", "origin": "agent", "audience": PRIVATE, "tokens": 0}
        db.execute(
            items.insert().values(id=used, time=datetime.now(UTC), replaced=False), tombstone
        )


def _last_id_in(home: Home) -> int:
    """The last id that the record can tell, read in a way that leaves its files as they are."""
    address = f"{home.record.as_uri()}?mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("SELECT coalesce(max(id), 0) FROM items").fetchone()[0]
    return 0


def _move_in(store: BackupStore, stage: Home) -> Path | None:
    """Swap the files. The record leaves first and comes last, so a crash asks for a restore."""
    home = store.home
    server = load_settings(home).database_url
    if server:
        _require_empty(server.get_secret_value())
    stamp = f"{REPLACED}{datetime.now().astimezone():%Y-%m-%d-%H%M%S}"
    names = (f"{stamp}-{number}" if number else stamp for number in itertools.count())
    kept = next(store.folder / name for name in names if not (store.folder / name).exists())
    leaving = [*database_files(home.record), *database_files(home.checkpoints)]
    for path in [*leaving, *(home.root / name for name in MEMORY)]:
        _move(path, kept / path.relative_to(home.root))
    for name in (*MEMORY, *_IF_MISSING):
        _move(stage.root / name, home.root / name)
    if server := load_settings(home).database_url:  # The settings may have just come back.
        address = server.get_secret_value()
        copy_between((stage.record, stage.checkpoints), (address, address))
    else:
        for path in (*database_files(stage.checkpoints), stage.record):
            _move(path, home.root / path.name)
    store.update(checked=None, problem=None, stamps={})
    return kept if kept.exists() else None


def _require_empty(address: str) -> None:
    """Refuse a server with a record, which cannot be set aside as a file can."""
    with closing(Record(address)) as record, record.read() as db:
        if db.execute(LAST_ID).scalar_one():
            raise InputError(
                f"{record.backend.name} holds a memory, which is never overwritten. "
                "Set database_url to a new, empty database, and restore again."
            )


def _is_missing(path: Path) -> bool:
    """Whether the home lacks it. An empty workspace, which opening a home makes, is lacking."""
    return not path.exists() or (path.name == "workspace" and not any(path.iterdir()))


def _move(path: Path, target: Path) -> None:
    if path.exists():
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if target.is_dir():
            target.rmdir()
        shutil.move(path, target)
