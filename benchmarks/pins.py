"""What the classifier pins with no chat model, against the lives' labels, and what that costs.

python benchmarks/pins.py [HISTORY.jsonl ...]

The pins of each further history are listed.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from everthread.agent import Agent

LIVES = Path(__file__).parent / "lives" / "data"


@contextmanager
def imported(history: Path) -> Iterator[Agent]:
    with tempfile.TemporaryDirectory() as home, Agent.open(home, background=False) as agent:
        agent.pins.remove(agent.pins.add("I am warming up.").id)  # Loads and fits the models.
        agent.memory.search.discretion.are_secret(["Warming up."])
        (read,) = agent.memory.upkeep.after_import
        agent.memory.upkeep.after_import.clear()
        began = time.process_time()
        agent.memory.import_file(history, extract=False)
        stored = time.process_time()
        read()
        added = (time.process_time() - stored) / (stored - began)
        looks = []
        for _ in range(20):
            began = time.process_time()
            agent.loop.run(agent.pins.before_turn())
            agent.pins.prompt()
            looks.append(time.process_time() - began)
        turn = statistics.median(looks) * 1e3
        print(f"{history}: {added:.0%} more time to import, {turn:.1f} ms a turn")
        yield agent


def score(life: Path) -> None:
    labels = json.loads((life / "labels.json").read_text(encoding="utf-8"))["pins"]
    with imported(life / "history.jsonl") as agent:
        pins = agent.pins.all()
    right = [pin for pin in pins if any(is_same(pin.text, each["sentence"]) for each in labels)]
    print(f"  {len(right)} of {len(pins)} pins are labelled")
    for kind in sorted({each["kind"] for each in labels}):
        wanted = [each["sentence"] for each in labels if each["kind"] == kind]
        found = [[pin for pin in pins if is_same(pin.text, each)] for each in wanted]
        shown = sum(any(pin.in_prompt for pin in each) for each in found)
        print(
            f"  {kind}: {sum(map(bool, found))} of {len(wanted)} pinned, {shown} within the ceiling"
        )


def is_same(pinned: str, labelled: str) -> bool:
    return pinned in labelled or labelled in pinned


if __name__ == "__main__":
    for life in (LIVES / "first", LIVES / "second"):
        score(life)
    for path in sys.argv[1:]:
        with imported(Path(path)) as agent:
            for pin in agent.pins.all():
                print(f"  {pin.topic}: {pin.text[:120]}")
