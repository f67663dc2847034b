"""Keeps the record, the generated pages and git in step with the files, whoever wrote them."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock
from sqlalchemy import Connection, func, select

from ...config.errors import StorageError
from ...config.paths import Home
from ...memory.index.terms import subject_terms
from ...memory.memory import Memory
from ...memory.secrets import redact
from ...record.database import get_property, set_property
from ...record.items import derived_from
from ...record.schema import facts, items, revisions
from ...record.withdrawal import revision
from . import catalogue, entries
from .entries import ShelfEntry
from .episode import CATEGORIES
from .folder import Folder, blob_id, pages_under, shelf_names

log = logging.getLogger(__name__)

_SHARE_OF_TERMS = 2 / 3
_WHO = frozenset(subject_terms("owner user владелец пользователь"))

_successor = items.alias("successor")
_ENDED = (
    select(items.c.id, items.c.text, _successor.c.id, _successor.c.text)
    .join_from(facts, items, items.c.id == facts.c.item_id)
    .outerjoin(_successor, _successor.c.id == facts.c.closed_by)
    .where(facts.c.valid_to.is_not(None))
)
_UNDONE = (
    select(items.c.id, items.c.text)
    .join_from(revisions, items, items.c.id == revisions.c.fact_id)
    .where(revisions.c.action == "add", revisions.c.undone, items.c.text.is_not(None))
)
_SEEN = "shelves_seen"
_EMBEDDED_AT_ONCE = 10
_NAMED_IN_A_COMMIT = 20


def outdated(db: Connection, entries: Sequence[ShelfEntry]) -> set[int]:
    """An entry rests on a fact if it says most of it, and not what took its place.

    One that was shelved after the change is the owner's later word, and stands.
    """
    fallen = [*db.execute(_ENDED), *((*row, None, None) for row in db.execute(_UNDONE))]
    if not fallen:
        return set()
    saying: dict[str, set[int]] = {}
    for entry in entries:
        for term in subject_terms(f"{entry.title} {entry.digest}"):
            saying.setdefault(term, set()).add(entry.id)
    sources = derived_from(db, [*(entry.id for entry in entries), *(row[0] for row in fallen)])
    found = set()
    for fact_id, text, successor_id, successor in fallen:
        old, new = (set(subject_terms(each or "")) - _WHO for each in (text, successor))
        lost, gained = old - new, new - old
        shared = Counter(key for term in old for key in saying.get(term, ()))
        for key in set[int]().union(*(saying.get(term, ()) for term in lost)):
            same_talk = not set(sources.get(key, ())).isdisjoint(sources.get(fact_id, ()))
            needed = len(old) / 2 if same_talk else max(len(old) * _SHARE_OF_TERMS, 2)
            told = sum(key in saying.get(term, ()) for term in gained) * 2 > len(gained)
            is_later = not same_talk and successor_id is not None and key > successor_id
            if shared[key] >= needed and not told and not is_later:
                found.add(key)
    return found


def shelves_of(home: Home) -> Path:
    return home.root / "shelves"


def lock_of(home: Home) -> BaseFileLock:
    return FileLock(home.root / "shelves.lock")


class Syncer:
    def __init__(self, home: Home, memory: Memory) -> None:
        self.root, self.record, self.zone = shelves_of(home), memory.record, memory.zone
        self._upkeep, self._lock = memory.upkeep, lock_of(home)
        self._patterns = memory.settings.shelf.redact

    def folder(self, shelf: str) -> Folder:
        """The shelf's folder, as it is now."""
        return Folder(self.root / shelf, self._patterns)

    @property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Have the shelves to oneself, across processes."""
        try:
            with self._lock:
                yield
        except OSError as error:
            raise StorageError(f"{error.filename or self.root}: {error.strerror}.") from error

    def version(self) -> str:
        """A value that changes with each update of the shelves. Empty if there never were any."""
        with self.record.read() as db:
            return get_property(db, _SEEN)

    def sync(self, *, force: bool = False) -> None:
        """Pick up changed files. With nothing new it costs a `stat` of each."""
        if not (self.root.exists() or self.version()):
            return
        with self.holding():
            files = self._stats(CATEGORIES)
            if not force and self._version_of(files) == self.version():
                return
            with self.record.read() as db:
                known = entries.load(db)
            names, failure = shelf_names(self.root), None
            for name in sorted({*names, *(entry.shelf for entry in known)}):
                folder = self.folder(name)
                try:
                    current = self.mirror(folder, [each for each in known if each.shelf == name])
                    if name in names:
                        _commit(folder, current)
                except StorageError as error:  # It must not hold up the other shelves.
                    failure = error
            if failure:
                raise failure
            version = self._version_of(files)
            with self.record.write(durable=False) as db:
                set_property(db, _SEEN, version)

    def mirror(self, folder: Folder, known: Sequence[ShelfEntry]) -> list[ShelfEntry]:
        """Make the record say what the files say. Returns the entries that have a file."""
        before, today = {entry.id: entry for entry in known}, self.today
        found = [_as_of(today, entry) for entry in folder.entries(known, today)]
        found = self._save(found, before)
        with self.record.read() as db:
            fallen = outdated(db, found)
        marked = [replace(entry, outdated=entry.id in fallen) for entry in found]
        found = self._save(marked, {entry.id: entry for entry in found})
        return entries.newest_first([entry for entry in found if entry.state != "removed"])

    def _save(self, found: list[ShelfEntry], before: dict[int, ShelfEntry]) -> list[ShelfEntry]:
        # What the owner confirmed stays in recall, though a retry replaced its sources.
        changed = [each for each in found if each.withdrawn or each != before.get(each.id)]
        if not changed:
            return found
        with self.record.write() as db:
            saved = {id(each): entries.save(db, each, self.zone) for each in changed}
        self._upkeep.index_soon([each.id for each in saved.values()][:_EMBEDDED_AT_ONCE])
        return [saved.get(id(each), each) for each in found]

    def _stats(self, subfolders: Collection[str]) -> list[object]:
        found: list[object] = []
        for name in shelf_names(self.root):
            found.append(name)
            for path, file in pages_under(self.root / name, subfolders):
                with suppress(FileNotFoundError):
                    found.append((path, file.stat().st_mtime_ns, file.stat().st_size))
        return found

    def _version_of(self, files: list[object]) -> str:
        # Git's own folder changes when a merge ends, and whenever anyone commits.
        watched = [*self.root.glob(f"*/{catalogue.INDEX}"), *self.root.glob("*/.git")]
        pages = self._stats([catalogue.MONTHS]), [each.lstat().st_mtime_ns for each in watched]
        with self.record.read() as db:
            ended = db.scalar(select(func.count(facts.c.valid_to)))
            state = files, pages, self.today, revision(db), ended
        return hashlib.sha256(repr(state).encode()).hexdigest()


def _as_of(today: date, entry: ShelfEntry) -> ShelfEntry:
    if entry.state == "removed":
        return entry
    has_expired = entry.expires and entry.expires <= today
    return replace(entry, state="expired" if has_expired else "shelved")


def _commit(folder: Folder, current: list[ShelfEntry]) -> None:
    """Commit each changed episode that passes the checks, with the pages that follow from it."""
    from . import repository

    with repository.opened(folder.path) as repo:
        if repository.is_busy(repo):
            return
        tracked = repository.tracked(repo)
        blobs = {path: blob.decode() for path, (_, blob) in tracked.items()}
        changes: dict[str, bytes | None] = {}
        for path in (path for path, blob in folder.blobs.items() if blob != blobs.get(path)):
            if folder.faults(path):
                log.warning("An edit on the shelf is not committed. `everthread doctor` says why.")
            else:
                changes[path] = folder.files[path]
        titles = {entry.path: entry.title for entry in current}
        said = [f"{'Edit' if path in tracked else 'Add'}: {titles.get(path)}" for path in changes]
        for path in tracked:
            if path.partition("/")[0] in CATEGORIES and not folder.holds(path):
                changes[path] = None
                said.append(f"Remove: {path}")
        listed = [entry for entry in current if entry.path in tracked or entry.path in changes]
        for path, data in folder.drift(listed).items():
            folder.write(path, data)
        pages = {path: text.encode() for path, text in catalogue.pages(listed).items()}
        if catalogue.README not in tracked and not folder.holds(catalogue.README):
            pages[catalogue.README] = catalogue.readme().encode()
            folder.write(catalogue.README, pages[catalogue.README])
        changes |= dict.fromkeys(set(filter(catalogue.is_generated, tracked)) - set(pages))
        changes |= {path: data for path, data in pages.items() if blob_id(data) != blobs.get(path)}
        if changes:
            repository.commit(repo, tracked, changes, redact(_message(said)))


def _message(said: list[str]) -> str:
    if len(said) < 2:
        return said[0] if said else "Bring the index up to date"
    return "\n".join([f"Change {len(said)} episodes\n", *said[:_NAMED_IN_A_COMMIT]])
