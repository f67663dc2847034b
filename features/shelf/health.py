"""The shelves' rows of `doctor`: digests, secrets, links and index drift. It changes nothing."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date, datetime, tzinfo
from pathlib import Path

from ...config.errors import StorageError
from ...config.health import Check
from ...config.paths import Home
from ...memory.secrets import find_secrets, redact
from ...record.database import Record, has_record, place_of
from . import catalogue, entries
from .entries import ShelfEntry
from .folder import Folder, shelf_names
from .syncer import shelves_of

_MOST_ROWS = 20


def health_checks(home: Home, zone: tzinfo) -> Iterator[Check]:
    root, known = shelves_of(home), []
    if not (names := shelf_names(root)):
        return
    if has_record(home):  # Its own faults have a row of their own.
        with (
            suppress(StorageError),
            closing(Record(place_of(home), read_only=True)) as record,
            record.read() as db,
        ):
            known = entries.load(db)
    for name in names:
        folder, own = Folder(root / name), [entry for entry in known if entry.shelf == name]
        try:
            faults = [redact(each) for each in _faults(folder, own, datetime.now(zone).date())]
        except StorageError as error:
            faults = [str(error)]
        if len(faults) > _MOST_ROWS:
            faults[_MOST_ROWS:] = [f"and {len(faults) - _MOST_ROWS:,} more faults"]
        yield from (Check(f"shelf {name}", "fault", fault) for fault in faults)
        if not faults:
            yield Check(f"shelf {name}", "ok", f"episodes: {len(folder.files):,}")


def _faults(folder: Folder, known: list[ShelfEntry], today: date) -> Iterator[str]:
    failing = {path: faults for path in folder.files if (faults := folder.faults(path))}
    yield from (f"{path}: {'; '.join(faults)}." for path, faults in failing.items())
    tracked, leaks = _history(folder.path, set(folder.blobs.values()))
    for path, kinds in leaks.items():
        yield (
            f"git holds a secret ({', '.join(kinds)}) in a version of {path}. "
            "Erase it with `everthread forget --matching`."
        )
    listed = [
        entry
        for entry in folder.entries(known, today)
        if entry.state != "removed" and (entry.path in tracked or entry.path not in failing)
    ]
    if drift := folder.drift(entries.newest_first(listed)):
        yield f"index drift: {min(drift)} does not match the episodes. Run `everthread shelf sync`."


def _history(folder: Path, checked: set[str]) -> tuple[set[str], dict[str, list[str]]]:
    """The paths that are committed, and the secrets in versions of files other than those."""
    from dulwich.diff_tree import tree_changes
    from dulwich.objects import Commit
    from dulwich.repo import Repo

    from . import repository

    if not (folder / ".git").exists():
        return set(), {}
    leaks = {}
    try:
        with Repo(folder) as repo:
            tracked, store = set(repository.tracked(repo)), repo.object_store
            if not tracked:
                return set(), {}
            for step in repo.get_walker():
                parents = (store[each] for each in step.commit.parents[:1] if each in store)
                before = next((each.tree for each in parents if isinstance(each, Commit)), None)
                changes = tree_changes(store, before, step.commit.tree)
                for new in (change.new for change in changes if change.new):
                    path = repository.text_of(new.path)
                    if new.sha.decode() in checked or catalogue.is_generated(path):
                        continue
                    data = store[new.sha].as_raw_string() if path.endswith(".md") else b""
                    if kinds := find_secrets(data.decode(errors="ignore")):
                        leaks[path] = kinds
    except Exception as error:
        raise repository.unusable(folder, error) from error
    return tracked, leaks
