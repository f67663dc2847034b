"""Recall and latency with `check/` buried in more and more of other people's messages."""

import argparse
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

import numpy as np

from everthread.config.paths import Home
from everthread.record.database import copy_database

from . import ours
from .data import History, histories
from .filler import Filler
from .report import table


def build(data: Path, homes: Path, sizes: list[int]) -> None:
    """One home grows, and is copied at each size. The histories go in first, as the oldest."""
    growing = homes / "growing"
    shutil.rmtree(growing, ignore_errors=True)
    with ours.fast(growing) as system:
        for history in histories(data / "check"):
            system.store(history)
        filler = Filler(system.memory, histories(data / "tune"))
        for size in sizes:
            filler.grow_to(size)
            copy = Home(homes / str(size))
            shutil.rmtree(copy.root, ignore_errors=True)
            shutil.copytree(Home(growing).chroma, copy.chroma)
            copy_database(Home(growing).record, copy.record)
    shutil.rmtree(growing)


def measure(homes: list[Path], chats: list[History], effort: str) -> list[list[str]]:
    """The homes take each question in turn, so that a busy machine slows them all alike."""
    with ExitStack() as stack:
        systems = [stack.enter_context(ours.default(home, effort=effort)) for home in homes]
        for system in systems:
            system.recall("What happened to the warm-up question?", chats[0].now)
        seconds, scores = [[] for _ in homes], [[] for _ in homes]
        for chat in chats:
            for question in chat.answerable:
                for number, system in enumerate(systems):
                    start = time.process_time()
                    hits = system.memory.recall(question.text, limit=10, now=chat.now)
                    seconds[number].append(time.process_time() - start)
                    # Every chat numbers its messages alike, so a hit counts only in its own.
                    found = [hit.external_id for hit in hits if hit.thread == chat.path.stem]
                    scores[number].append(question.score(found))
    p95 = np.percentile(seconds, 95, axis=1)
    return [
        [effort, f"{int(home.name):,}", f"{mean(each):.3f}", f"{slow:.3f}", f"{slow / p95[0]:.2f}"]
        for home, each, slow in zip(homes, scores, p95, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tune/ and check/")
    parser.add_argument("homes", type=Path, help="where the homes are built, and kept")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--every", type=int, default=1, help="for the full effort")
    options = parser.parse_args()
    sizes = sorted({0, *options.sizes})
    homes = [options.homes / str(size) for size in sizes]
    if not all(home.exists() for home in homes):
        build(options.folder, options.homes, sizes)
    rows = [
        *measure(homes, histories(options.folder / "check"), "fast"),
        *measure(homes, histories(options.folder / "check", options.every), "full"),
    ]
    print(table(["effort", "other messages", "recall@10", "p95, CPU s", "against none"], rows))


if __name__ == "__main__":
    main()
