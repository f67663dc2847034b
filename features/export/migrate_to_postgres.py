"""Takes an agent's record and checkpoints from its home to PostgreSQL."""

import shutil
from contextlib import closing

from ...config.editing import update_settings
from ...config.errors import InputError
from ...config.loading import load_settings, validate
from ...config.paths import Home
from ...memory.index.indexer import Progress, no_progress
from ...record.damage import lost
from ...record.database import Record
from .databases import copy_between, database_files
from .occupancy import alone_in


def move_to_server(home: Home, url: str | None, progress: Progress = no_progress) -> int:
    """The files are removed once the copy is whole, or `forget` would miss them. Returns rows."""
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
