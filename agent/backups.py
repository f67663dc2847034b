"""A copy of a home, consistent though the home is in use. The copy is a home too."""

import shutil
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from ..config.paths import Home
from ..memory.record.database import Record, copy_database
from ..memory.record.schema import leases
from ..tools.sandbox.workspace import copy_folder
from .forks import fork_names

# What is rebuilt, or lasts only while a process runs.
_LEFT_OUT = ("chroma", "uploads", "agents", "*.lock", "*.db", "*.db-wal", "*.db-shm", "*.sock")


def copy_home(home: Home, target: Path) -> None:
    copy = Home(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An erasure half done in the copy would be finished there, but files would keep the text.
    with FileLock(home.root / "erasing.lock"):
        # Checkpoints first: one that is newer than the record would describe messages it lacks.
        for source in sorted(home.root.glob("*.db"), key=lambda path: path == home.record):
            copy_database(source, target / source.name)
        for path in home.root.iterdir():
            if any(map(path.match, _LEFT_OUT)):
                continue
            if path.is_dir():
                copy_folder(path, target / path.name)
            elif path.is_file():
                shutil.copy2(path, target / path.name)
    if copy.record.exists():
        with closing(Record(copy.record)) as record, record.write() as db:
            db.execute(leases.delete())
    for name in () if home.parent else fork_names(home):
        copy_home(home.fork(name), copy.fork(name).root)
