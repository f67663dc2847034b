"""Forked agents: each has a home of its own inside the first agent's."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, get_args

from ..config.errors import EverthreadError, InputError
from ..config.loading import load_settings
from ..config.paths import Home
from ..features.export.archive.restoring import find_export
from ..features.export.databases import copy_databases
from ..features.feature import Feature
from ..memory.memory import Memory
from ..record.database import Record
from ..record.runs import ledger
from ..record.schema import leases, usage

Clone = Literal["nothing", "personalities", "everything"]


_CLONED_FROM = "cloned-from"


def fork_agent(home: Home, name: str, clone: Clone, features: Iterable[type[Feature]]) -> Home:
    if clone not in get_args(Clone):
        raise InputError(f"{clone!r} is not one of {', '.join(get_args(Clone))}.")
    fork = home.fork(name)
    if fork.root.exists():
        raise InputError(f"There is already an agent named {name!r}.")
    home.agents.mkdir(exist_ok=True)
    # Built aside and moved into place, so that a crash leaves no half of an agent.
    with tempfile.TemporaryDirectory(prefix=".", dir=home.agents) as scratch:
        draft = Home(Path(scratch) / "home")
        draft.create()
        if clone != "nothing" and home.personalities.exists():
            shutil.copytree(home.personalities, draft.personalities)
        if clone != "nothing":
            (draft.root / _CLONED_FROM).write_text(_name(home), encoding="utf-8")
        if clone == "everything":
            _copy_memory(home, draft)
            for feature in features:
                feature.clone(home, draft)
        draft.root.rename(fork.root)
    return fork


def clones_of(home: Home) -> list[Home]:
    """The agents that started as a copy of this one, which erasure must reach too."""
    notes = home.agents.glob(f"[!.]*/{_CLONED_FROM}")
    return [
        home.fork(note.parent.name)
        for note in notes
        if note.read_text(encoding="utf-8") == _name(home)
    ]


def delete_agent(home: Home, name: str) -> None:
    from ..tools.sandbox.container import remove_volumes

    fork = Home.locate((home.parent or home).root, name)
    remove_volumes(fork)
    origin = fork.root / _CLONED_FROM
    for clone in clones_of(fork):  # They now descend from its own origin.
        (clone.root / _CLONED_FROM).unlink()
        if origin.exists():
            shutil.copy(origin, clone.root)
    # What stays behind in a Neo4j that cannot be reached is only ids.
    with (
        suppress(EverthreadError),
        closing(Memory(fork, load_settings(fork), find_export)) as memory,
    ):
        memory.entities.drop_projection()
    shutil.rmtree(fork.root)


def _name(home: Home) -> str:
    return home.root.name if home.parent else ""


def _copy_memory(home: Home, draft: Home) -> None:
    from ..tools.sandbox.workspace import copy_folder

    copy_databases(home, draft)
    copy_folder(home.workspace, draft.workspace)
    record = Record(draft.record)
    with record.write() as db:
        db.execute(leases.delete())
        db.execute(usage.delete())
        # Or both agents would go on with the same calls.
        ledger.cancel_all(db)
    record.close()
