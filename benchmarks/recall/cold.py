"""`python -m benchmarks.recall.cold FOLDER`: recall in a new process, against one import."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from . import ours
from .data import histories
from .report import table

_RUNS = 3


def timed(command: list[str]) -> tuple[float, float]:
    start, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-P", "-c", *command], check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - before


def main(folder: Path) -> None:
    history = histories(folder / "tune")[0]
    with tempfile.TemporaryDirectory() as home:
        with ours.default(Path(home)) as system:
            system.store(history)
        everthread = ["from everthread.cli.main import main; main()", "--home", home]
        commands = {
            "`everthread recall`": [*everthread, "recall", history.questions[0].text],
            "`import sentence_transformers`": ["import sentence_transformers"],
        }
        runs = [[timed(command) for command in commands.values()] for _ in range(_RUNS)]
    rows = [
        [name, *(f"{median(clock):.2f}" for clock in zip(*times, strict=True))]
        for name, times in zip(commands, zip(*runs, strict=True), strict=True)
    ]
    print(table(["new process", "seconds", "CPU s"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
