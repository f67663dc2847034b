"""CPU time of each feature through each interface, on a small home and on a large one."""

import argparse
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import cycle
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from scripted import ScriptedModel

from everthread.agent import Agent
from everthread.models import onnx_model

from ..recall.data import histories
from ..recall.filler import sentences_of
from ..recall.report import table
from . import homes, in_python, in_terminal
from .measuring import Door, Figure, Visit, compare
from .served import Served, serving

IDLE_SECONDS = onnx_model.IDLE_SECONDS + 10

_SERVED = ("dashboard", "Telegram", "MCP", "HTTP")


def visit_to(kept: Path, copy: Path, data: Path, model: ScriptedModel) -> Visit:
    """The actions change a home, so they get a copy."""
    shutil.copytree(kept, copy, symlinks=True)
    asked, other, *_ = histories(data / "check")
    questions = [each.text for each in asked.questions]
    random.Random(0).shuffle(questions)
    said = dict.fromkeys(each for each in sentences_of(other) if len(each) > 50)
    facts = (f"{homes.BEST_KNOWN} said: {each}" for each in said)
    with Agent.open(copy, background=False) as agent:
        agent.work()
        ids = {"fact": agent.memory.known(1)[0].id, "person": homes.BEST_KNOWN}
    return Visit(copy, model, cycle(questions), facts, ids)


def idle(served: Served) -> None:
    served.warm_up()
    print(f"\n`serve` after a turn on the large home: {served.megabytes():,.0f} MB", flush=True)
    began, spent = time.monotonic(), served.spent()
    time.sleep(IDLE_SECONDS)
    share = (served.spent() - spent) / (time.monotonic() - began)
    print(f"idle for {IDLE_SECONDS:.0f} s: {share:.2%} of a core; {served.megabytes():,.0f} MB")
    for which in ("first", "second"):
        spent = served.spent()
        served.complete()
        served.settle()
        print(f"the {which} turn after that: {served.spent() - spent:.1f} CPU s", flush=True)


def figures(visits: list[Visit], parts: list[str], only: str, rounds: int) -> Iterator[Figure]:
    def through(
        title: str, opening: Callable[[Visit], AbstractContextManager[Door]]
    ) -> Iterator[Figure]:
        if title in parts:
            with ExitStack() as stack:
                doors = [stack.enter_context(opening(visit)) for visit in visits]
                yield from compare(title, doors, only, rounds)

    if "start" in parts:
        yield in_terminal.help_against_bare_python()
    yield from through("Python", in_python.everyday)
    yield from through("terminal", in_terminal.everyday)
    if set(parts) & set(_SERVED):
        with ExitStack() as stack:
            servers = [stack.enter_context(serving(visit)) for visit in visits]
            for server in servers:
                server.warm_up()
            doors = [server.doors() for server in servers]
            for title in filter(parts.__contains__, doors[0]):
                yield from compare(title, [each[title] for each in doors], only, rounds)
    yield from through("erasure", in_python.erasing)
    yield from through("whole", in_terminal.whole_record)


def main() -> None:
    every = ["start", "Python", "terminal", *_SERVED, "erasure", "whole", "idle"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tune/ and check/")
    parser.add_argument("homes", type=Path, help="where the homes are built, and kept")
    parser.add_argument("--parts", nargs="+", choices=every, default=every)
    parser.add_argument("--only", default="", help="a pattern that the action's name must hold")
    parser.add_argument("--rounds", type=int, default=3, help="the least for each warm action")
    parser.add_argument("--effort", choices=["full", "fast"], default="full", help="of recall")
    options, model = parser.parse_args(), ScriptedModel(keep_requests=False)
    for name in [*filter(re.compile("EVERTHREAD_(?!CACHE)").match, os.environ)]:
        del os.environ[name]
    chosen = {"MODEL__NAME": "scripted", "MODEL__BASE_URL": model.url, "MCP__ALLOW_WRITES": "true"}
    chosen["MEMORY__BACKGROUND_TOKENS_PER_DAY"] = str(
        10**9
    )  # Or the cap would hide the jobs' cost.
    chosen["RECALL__EFFORT"] = options.effort
    os.environ |= {f"EVERTHREAD_{key}": value for key, value in chosen.items()}
    in_terminal.write_bytecode(options.homes.resolve() / "bytecode")
    with tempfile.TemporaryDirectory() as copies:
        visits = []
        for name, size in homes.SIZES.items():
            if not (kept := options.homes / name).exists():
                homes.build(kept, size, options.folder)
            visits.append(visit_to(kept, Path(copies, name), options.folder, model))
        print(table(["action", "small, CPU ms", "large, CPU ms", "ratio"], []))
        for figure in figures(visits, options.parts, options.only, options.rounds):
            print(f"| {' | '.join(figure.row)} |", flush=True)
        if "idle" in options.parts:
            with serving(visits[-1]) as served:
                idle(served)


if __name__ == "__main__":
    main()
