"""Commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from helpers import COMMAND

from .measuring import Door, Figure, Meter, Visit

_LISTINGS = "facts,threads show,threads,entities,runs,approvals,jobs,shelf,timeline,profile,usage"
_STARTS = 30


def _children_seconds() -> float:
    return sum(os.times()[2:4])


def _run(command: list[str]) -> None:
    ended = subprocess.run(command, capture_output=True, check=False)
    if ended.returncode:
        raise SystemExit(f"{command[3:]} failed: {(ended.stderr or ended.stdout).decode()}")


def _everthread(visit: Visit, *arguments: str) -> None:
    _run([*COMMAND, "--home", str(visit.home), *arguments])


@contextmanager
def everyday(visit: Visit) -> Iterator[Door]:
    run = partial(_everthread, visit)
    actions = {
        "recall": lambda: run("recall", next(visit.questions)),
        "why": lambda: run("why", visit.ids["fact"]),
        **{words: partial(run, *words.split()) for words in _LISTINGS.split(",")},
        "jobs add": lambda: run("jobs", "add", next(visit.facts), "--at", "in 2d"),
        "ask": lambda: run("ask", visit.turn()[0]),
        "remember": lambda: run("remember", next(visit.facts)),
    }
    yield Meter(_children_seconds).door(actions, is_cold=True)


@contextmanager
def whole_record(visit: Visit) -> Iterator[Door]:
    def into_a_folder(command: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            _everthread(visit, command, folder)

    actions = {
        **{command: partial(into_a_folder, command) for command in ("export", "backup")},
        **{command: partial(_everthread, visit, command) for command in ("doctor", "reindex")},
    }
    yield Meter(_children_seconds).door(actions, is_cold=True)


def help_against_bare_python() -> Figure:
    commands = [sys.executable, "-P", "-c", "pass"], [*COMMAND, "--help"]
    seconds = [0.0, 0.0]
    _run(commands[1])
    for _ in range(_STARTS):
        for number, command in enumerate(commands):
            began = _children_seconds()
            _run(command)
            seconds[number] += (_children_seconds() - began) / _STARTS
    return Figure("start: a bare Python, then `--help`", *seconds)


def write_bytecode(folder: Path) -> None:
    """An installed package has it. It is kept out of the checkout."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder)
