"""A stand-in for a home that cannot be written, such as one on a read-only disk.

Opening a record takes lock files, a write-ahead log and perhaps a migration. So the stand-in has a
copy of the record, in a private temporary folder, and links to the home's other files.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...config.errors import StorageError, one_line
from ...config.paths import Home
from ...record.database import has_record, open_record, place_of
from .databases import database_files

_NOT_LINKED = ("*.lock", "*.db", "*.db-wal", "*.db-shm", "chroma", "uploads", "web-sessions")
# Linked even if they are missing, so that a change fails rather than vanish with the stand-in.
_ALWAYS_LINKED = ("config.toml", "agents")


@contextmanager
def readable(home: Home) -> Iterator[Home]:
    """The home itself, unless it is read-only."""
    if not home.is_read_only:
        yield home
        return
    with tempfile.TemporaryDirectory(prefix="everthread-") as scratch:
        stand_in = Home(Path(scratch) / home.root.name, home.parent)
        try:
            stand_in.root.mkdir()
            for name in {*_ALWAYS_LINKED, *(path.name for path in home.root.iterdir())}:
                if not any(map(Path(name).match, _NOT_LINKED)):
                    _link(home.root / name, stand_in.root / name)
            if has_record(home) and isinstance(place_of(home), Path):
                _copy_record(home.record, stand_in.record)
                open_record(stand_in).close()  # Migrates it.
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{home.root} cannot be read: {one_line(error)}.") from error
        yield stand_in


def _link(path: Path, link: Path) -> None:
    try:
        link.symlink_to(path, path.is_dir())
    except OSError:  # Windows lets few users make links.
        if path.is_dir():
            shutil.copytree(path, link)
        elif path.exists():
            shutil.copyfile(path, link)


def _copy_record(source: Path, target: Path) -> None:
    files = database_files(source)
    if any(path.name.endswith("-shm") for path in files):  # Someone else may be writing it.
        address = f"{source.as_uri()}?mode=ro"
        with (
            closing(sqlite3.connect(address, uri=True)) as old,
            closing(sqlite3.connect(target)) as new,
        ):
            old.backup(new)
    else:
        for path in files:
            shutil.copyfile(path, target.with_name(path.name))
