"""An agent's automatic backups: when one is due, which are kept, and how erasure reaches them."""

import logging
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel
from sqlalchemy import select

from ...config.errors import EverthreadError, StorageError, one_line
from ...config.paths import Home, write_private
from ...config.sections import BackupSettings
from ...memory.erasure.erasing import erasures
from ...record.damage import RecordDamaged, restore_command
from ...record.database import Record, has_record, open_record
from ...record.storing import LAST_ID
from .databases import Stamps, record_stamps
from .snapshots import Snapshot, remove, stamps_of

log = logging.getLogger(__name__)

REPLACED = "replaced-"
"""Starts the name of a folder in which a restore keeps what it replaced."""

_EVERY = timedelta(days=1)
_AFTER_A_FAILURE = timedelta(hours=1)
# A new home, or one that an import has filled, does not wait a day.
_EARLY_GROWTH, _EARLY_ITEMS = 0.25, 1_000
_ALWAYS_KEPT = 2
_STATE, _ERASURE_COUNT = "state.json", "erasure-count"
_NUMBERED = re.compile(r"(\d+)-")


@dataclass(frozen=True)
class Backup:
    name: str
    path: Path
    made: datetime
    bytes: int

    @property
    def size(self) -> str:
        return f"{self.bytes / 1e6:,.1f} MB"


class State(BaseModel):
    """What is known of a home's backups, kept beside them."""

    checked: AwareDatetime | None = None
    """When the home was last backed up, found unchanged, or failed to be."""
    problem: str | None = None
    last_id: int = 0
    stamps: Stamps = {}
    """Of the databases, at that time."""
    copies: list[Path] = []
    """The folders that the owner had a copy made in."""
    unfinished_erasures: list[Any] = []
    """Intents, which hold no text. A restore carries them out on the record that it brings back."""


class BackupStore:
    """One home's backups. It needs no open agent, so it works beside a damaged record."""

    def __init__(self, home: Home, settings: BackupSettings) -> None:
        self.home, self.settings, self.folder = home, settings, home.backups

    @property
    def restore_command(self) -> str:
        return restore_command(self.home)

    def all(self) -> list[Backup]:
        """Every backup, the newest first."""
        return list(map(_described, self.snapshots()))

    def snapshots(self) -> list[Snapshot]:
        return [found for path in self._numbered() if (found := Snapshot.read(path))]

    def replaced(self) -> list[Path]:
        return sorted(self.folder.glob(f"{REPLACED}*"))

    def state(self) -> State:
        try:
            return State.model_validate_json((self.folder / _STATE).read_bytes())
        except (OSError, ValueError):
            return State()

    def verdict(self, zone: tzinfo) -> tuple[Literal["ok", "note", "fault"], str]:
        """How the backups stand, in a line. It reads the whole of the newest."""
        state, snapshots = self.state(), self.snapshots()
        if state.problem:
            return "fault", f"the last one failed. {state.problem}"
        if snapshots and not snapshots[0].is_intact():
            return "fault", f"{snapshots[0].path.name} is damaged. Make a new backup."
        if not self.settings.enabled:
            return "note", "none is made, since backup.enabled is false"
        if not snapshots:
            return "ok", "none yet; one is made soon after anything is stored"
        made = snapshots[0].manifest.made.astimezone(zone)
        return "ok", f"{len(snapshots)} kept; the newest was made on {made:%Y-%m-%d at %H:%M}"

    def make(self) -> Backup:
        """Back the home up. If nothing has changed, the newest backup stands for it."""
        with self.locked():
            return _described(self._make(self._newest_if_intact()))

    def make_if_due(self) -> str | None:
        """Make a backup if one is due. Returns the problem, if it failed."""
        if not (self.settings.enabled and self.home.root.is_dir()):
            return None
        try:
            with self.locked(wait=False):
                if self._is_due():
                    self._make(self._newest_if_intact())
        except Timeout:  # Another process is at it.
            return None
        except (EverthreadError, OSError) as error:
            log.warning("No backup was made: %s", error)
            return str(error)
        return None

    def note_copy(self, folder: Path) -> None:
        with self.locked():
            self.update(copies=sorted({*self.copies(), folder}))

    def copies(self) -> list[Path]:
        """The copies that the owner has made, those on a disk that is not plugged in included."""
        return [each for each in self.state().copies if each.exists() or not each.parent.exists()]

    def may_hold(self, record: Record, matches: Callable[[str], bool]) -> bool:
        """Whether a backup has such a text that the record has lost, as in a restore."""
        if not (paths := [*self._numbered(), *self.replaced()]):
            return False
        with record.read() as db:
            live = set(
                map(tuple, db.exec_driver_sql("SELECT id, time FROM items WHERE text IS NOT NULL"))
            )
        return any(_has_text(Home(path), matches, live) for path in paths)

    def note_erasures(self, record: Record) -> None:
        """Note pending erasures before the record is touched, in case it cannot finish them."""
        if self.folder.exists():
            with record.read() as db:
                intents = list(db.scalars(select(erasures.c.intent)))
            with self.locked():
                self.update(unfinished_erasures=intents)

    def replace_all(self) -> None:
        """After an erasure: make a backup without the text, then delete all that came before.

        A damaged record is an error, and the backups stay for a restore to finish the erasure.
        """
        with self.locked():
            write_private(self.home.root / _ERASURE_COUNT, str(erasure_count(self.home) + 1))
            older = [*self._numbered(), *self.replaced(), *self.folder.glob(".*")]
            if not (older or self.settings.enabled):
                return
            try:
                fresh = self._make(self._newest_if_intact(), anew=True)
            except StorageError as error:
                if isinstance(error, RecordDamaged) and self._numbered():
                    raise
                fresh = None
            for path in older:
                remove(path)
            if self.folder.exists():
                self.update(unfinished_erasures=[])
            if not fresh:  # A full disk may have room now.
                try:
                    self._make(None)
                except StorageError as error:
                    log.warning("No backup was made: %s", error)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        with FileLock(self.home.root / "backups.lock", blocking=wait):
            yield

    def update(self, **changes: Any) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        state = self.state().model_copy(update=changes)
        write_private(self.folder / _STATE, state.model_dump_json())

    def _is_due(self) -> bool:
        if not has_record(self.home):
            return False
        state = self.state()
        wait = _AFTER_A_FAILURE if state.problem else _EVERY
        # A time in the future was left by a wrong clock, and counts for nothing.
        is_recent = state.checked and timedelta() <= datetime.now(UTC) - state.checked < wait
        if is_recent and state.problem:
            return False
        try:
            last_id = self._last_id()
        except StorageError:
            return True  # The attempt records the problem.
        if is_recent and self._numbered():
            return last_id - state.last_id > min(state.last_id * _EARLY_GROWTH, _EARLY_ITEMS)
        return last_id > 0

    def _make(self, previous: Snapshot | None, anew: bool = False) -> Snapshot:
        try:
            last_id, stamps = self._last_id(), record_stamps(self.home)
            if anew or not (previous and self._is_untouched(previous, stamps)):
                previous = self._write(last_id, previous, anew)
                if not anew:  # Otherwise all the others are about to go.
                    self._rotate()
            self.update(checked=datetime.now(UTC), problem=None, last_id=last_id, stamps=stamps)
        except (StorageError, OSError) as error:
            problem = error
            if isinstance(error, OSError):
                problem = StorageError(f"{self.folder} could not be written: {one_line(error)}.")
            with suppress(OSError):
                self.update(checked=datetime.now(UTC), problem=str(problem), stamps={})
            raise problem from None
        return previous

    def _write(self, last_id: int, previous: Snapshot | None, anew: bool) -> Snapshot:
        draft = self.folder / ".draft"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        remove(draft)
        draft.mkdir(mode=0o700)
        try:
            made = Snapshot.write(self.home, draft, last_id, previous).manifest
            if previous and not anew and made.digests == previous.manifest.digests:
                return previous
            number = max(map(_number, self._numbered()), default=0) + 1
            return Snapshot(draft.rename(self.folder / f"{number}-{made.made:%Y-%m-%d}"), made)
        finally:
            remove(draft)

    def _rotate(self) -> None:
        """Keep the last of each day. Days are counted, not aged, so no clock can empty the list."""
        # A damaged one must not take the place of a sound one.
        newest_first = [each for each in self.snapshots() if each.is_intact()]
        by_day: dict[object, Snapshot] = {}
        for each in newest_first:
            by_day.setdefault(each.manifest.made.astimezone().date(), each)
        # Ids only grow. So a backup with more than the newest has what the record has lost.
        fullest = max(newest_first, key=lambda each: each.manifest.last_id)
        kept = [*newest_first[:_ALWAYS_KEPT], *list(by_day.values())[: self.settings.days], fullest]
        for path in set(self._numbered()).difference(each.path for each in kept):
            remove(path)

    def _is_untouched(self, previous: Snapshot, databases: Stamps) -> bool:
        state = self.state()
        return (
            bool(databases)
            and (databases, previous.manifest.last_id) == (state.stamps, state.last_id)
            and stamps_of(self.home.root) == previous.manifest.stamps
        )

    def _newest_if_intact(self) -> Snapshot | None:
        return next((each for each in self.snapshots()[:1] if each.is_intact()), None)

    def _numbered(self) -> list[Path]:
        """The newest first, by number, since the clock may have been wrong."""
        found = (path for path in self.folder.glob("[0-9]*") if _NUMBERED.match(path.name))
        return sorted(found, key=_number, reverse=True)

    def _last_id(self) -> int:
        with closing(open_record(self.home)) as record, record.read() as db:
            return db.execute(LAST_ID).scalar_one()


def erasure_count(home: Home) -> int:
    """How many erasures there were. Kept outside the record, so a restore can tell an old copy."""
    try:
        return int((home.root / _ERASURE_COUNT).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return 0


def _number(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _described(snapshot: Snapshot) -> Backup:
    path, manifest = snapshot.path, snapshot.manifest
    return Backup(path.name, path, manifest.made, manifest.bytes)


def _has_text(copy: Home, matches: Callable[[str], bool], apart_from: set[Any]) -> bool:
    """Whether the copy has a matching text, or cannot be searched."""
    if not copy.record.exists() or not copy.record.stat().st_size:
        return False
    if Path(f"{copy.record}-wal").exists():
        return True
    try:
        with closing(
            sqlite3.connect(f"{copy.record.as_uri()}?mode=ro&immutable=1", uri=True)
        ) as db:
            rows = db.execute("SELECT text, id, time FROM items WHERE text IS NOT NULL")
            return any(matches(text) for text, *key in rows if tuple(key) not in apart_from)
    except sqlite3.Error:
        return True
