"""Measures one system in a process of its own, which may be in the peers' environment.

`python -m benchmarks.recall.measure MODULE:FACTORY FOLDER EVERY RESULT.json`
"""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import Protocol

from .data import History, histories

ROOT = Path(__file__).parents[2]
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


class System(Protocol):
    def store(self, history: History) -> None: ...

    def recall(self, question: str, now: datetime) -> Sequence[str | None]:
        """Ids of messages, best first."""
        ...


Factory = Callable[[Path], AbstractContextManager[System]]
"""Opens an empty system, with its models loaded, that keeps its files in the folder."""


@dataclass(frozen=True)
class Figures:
    scores: dict[str, list[float]]
    """For each history, the score of each question."""
    query_seconds: float
    messages_a_second: float
    every: int

    @property
    def recall(self) -> float:
        return mean(score for scores in self.scores.values() for score in scores)


def measure(factory: Factory, folder: Path, every: int) -> Figures:
    chosen = histories(folder, every)
    scores: dict[str, list[float]] = {}
    storing = asking = 0.0
    for history in chosen:
        with tempfile.TemporaryDirectory() as folder, factory(Path(folder)) as system:
            clock = getattr(system, "cpu_seconds", time.process_time)
            start = clock()
            system.store(history)
            storing += clock() - start
            system.recall("What happened to the warm-up question?", history.now)
            start = clock()
            scores[history.path.stem] = [
                question.score(system.recall(question.text, history.now))
                for question in history.answerable
            ]
            asking += clock() - start
    stored = sum(len(history.messages) for history in chosen)
    return Figures(scores, asking / sum(map(len, scores.values())), stored / storing, every)


def measure_apart(python: Path | str, factory: str, folder: Path, every: int = 1) -> Figures:
    """`factory` is `module:function` within this package."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        arguments = [f"{__package__}.{factory}", folder.resolve(), str(every), result]
        command = [python, "-m", f"{__package__}.measure", *arguments]
        subprocess.run(command, cwd=ROOT, env=os.environ | ONE_THREAD, check=True, stdout=2)
        return Figures(**json.loads(result.read_text(encoding="utf-8")))


if __name__ == "__main__":
    name, data, step, target = sys.argv[1:]
    figures = measure(pkgutil.resolve_name(name), Path(data), int(step))
    Path(target).write_text(json.dumps(asdict(figures)), encoding="utf-8")
