"""How long turns take while `forget` runs on a large home, against the same turns before it.

python -m benchmarks.forgetting DATA HOMES [--seconds 20]
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from scripted import ScriptedModel

from everthread.agent import Agent

from .everything import homes
from .recall.data import histories
from .recall.report import table

_PAUSE_SECONDS = 0.1


def turns_during(agent: Agent, questions: Iterator[str], work: Callable[[], object]) -> list[float]:
    """The seconds of each turn, one after another, for as long as the work goes on."""
    taken = []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not (taken and working.done()):
            began = time.perf_counter()
            agent.ask(next(questions))
            taken.append(time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
        working.result()
    return taken


def measure(agent: Agent, questions: Iterator[str], seconds: float) -> Iterator[list[str]]:
    for _ in range(5):  # A process opens the vector index only once it has searched a bit.
        agent.ask(next(questions))
    stages = {
        "before": lambda: time.sleep(seconds),
        "while `forget` runs": lambda: agent.forget(agent.preview_forgetting("10")),
        "while the vector index is built again": lambda: time.sleep(seconds),
    }
    usual = 0.0
    for name, work in stages.items():
        taken = turns_during(agent, questions, work)
        median, longest = statistics.median(taken), max(taken)
        usual = usual or median
        yield [name, str(len(taken)), f"{median:.2f}", f"{longest:.2f}", f"{longest / usual:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forgetting", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tune/ and check/")
    parser.add_argument("homes", type=Path, help="where the home is built, and kept")
    parser.add_argument("--seconds", type=float, default=20, help="of the first and last stage")
    options, model = parser.parse_args(), ScriptedModel(keep_requests=False)
    chosen = {"MODEL__NAME": "scripted", "MODEL__BASE_URL": model.url, "RECALL__EFFORT": "fast"}
    chosen["MEMORY__BACKGROUND_TOKENS_PER_DAY"] = str(10**9)
    os.environ |= {f"EVERTHREAD_{key}": value for key, value in chosen.items()}
    if not (kept := options.homes / "large").exists():
        homes.build(kept, homes.SIZES["large"], options.folder)
    questions = cycle(each.text for each in histories(options.folder / "check")[0].questions)
    with tempfile.TemporaryDirectory() as scratch:
        home = shutil.copytree(kept, Path(scratch, "home"), symlinks=True)
        with Agent.open(home) as agent:
            rows = list(measure(agent, questions, options.seconds))
    print(table(["turns", "count", "median, s", "longest, s", "longest ÷ median before"], rows))


if __name__ == "__main__":
    main()
