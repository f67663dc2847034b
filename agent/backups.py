"""A copy of a home, consistent though the home is in use. The copy is a home too."""

import shutil
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from ..config.editing import update_settings
from ..config.loading import read_file
from ..config.paths import Home
from ..memory.record.database import Record, has_record
from ..memory.record.schema import leases
from ..tools.sandbox.workspace import copy_folder
from .forks import fork_names
from .moving import copy_databases

# What is rebuilt, or lasts only while a process runs.
_LEFT_OUT = ("chroma", "uploads", "agents", "*.lock", "*.db", "*.db-wal", "*.db-shm", "*.sock")


def copy_home(home: Home, target: Path) -> None:
    copy = Home(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An erasure half done in the copy would be finished there, but files would keep the text.
    with FileLock(home.root / "erasing.lock"):
        if has_record(home):
            copy_databases(home, copy)
        for path in home.root.iterdir():
            if any(map(path.match, _LEFT_OUT)):
                continue
            if path.is_dir():
                copy_folder(path, target / path.name)
            elif path.is_file():
                shutil.copy2(path, target / path.name)
    if "database_url" in read_file(copy.config):  # The copy has a record of its own.
        update_settings(copy, {"database_url": None})
    if copy.record.exists():
        with closing(Record(copy.record)) as record, record.write() as db:
            db.execute(leases.delete())
    for name in () if home.parent else fork_names(home):
        copy_home(home.fork(name), copy.fork(name).root)
