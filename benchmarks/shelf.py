"""A simulated year on the shelf. `python -m benchmarks.shelf`"""

import itertools
import os
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from everthread.agent import Agent
from everthread.features.shelf.catalogue import pages
from everthread.models.tokens import count_tokens

_THINGS = (
    "boiler bicycle piano greenhouse router printer kayak telescope chimney aquarium fence sofa "
    "camera beehive trailer skylight dishwasher violin tent sauna awning drone freezer loom kiln"
)
_PLACES = (
    "Lisbon Tartu Ghent Porto Leeds Graz Turku Split Malmo Basel Cork Brno Bergen Lyon Siena "
    "Riga Kaunas Bremen Utrecht Bilbao"
)
_EPISODE = """---
date: {day}
category: {category}
---
# The {thing} in {place}

## Digest
We compared three offers to repair the {thing} in {place}, and took the one at {price} euros. The
work took two days, and the result has held up since. The invoice is paid and filed.

## Done
Asked for offers, checked the references and booked the repair.

## Decided
To repair the {thing} and keep it for some more years.

## Rejected
A new one, because it would have cost four times as much.

## Errors
The first appointment was missed.

## Open
Whether the warranty covers the parts.
"""


def year() -> Iterator[tuple[str, str]]:
    """500 episodes that differ in little but their subject, each with a question about it."""
    subjects = list(itertools.product(_THINGS.split(), _PLACES.split()))
    random.Random(0).shuffle(subjects)
    for number, (thing, place) in enumerate(subjects):
        day = date(2025, 1, 1) + timedelta(days=number * 365 // len(subjects))
        category = ("topics", "wrap-ups", "experiments")[number % 3]
        text = _EPISODE.format(
            day=day, category=category, thing=thing, place=place, price=100 + number
        )
        yield text, f"What did we decide about the {thing} in {place}?"


def _cpu(action: Callable[[], object]) -> float:
    start = time.thread_time()
    action()
    return time.thread_time() - start


def main() -> None:
    os.environ["EVERTHREAD_RECALL__EFFORT"] = "fast"
    with tempfile.TemporaryDirectory() as home, Agent.open(home, background=False) as agent:
        shelf, questions, adds = agent.shelf, [], []
        for text, question in year():
            adds.append(_cpu(lambda text=text: shelf.add(shelf.checked(text))))
            questions.append(question)
        agent.work()
        entries = shelf.episodes()
        index = pages(entries)["INDEX.md"]
        lines = re.findall(r"(?m)^- .*", index)
        longest = max(map(count_tokens, lines))
        print(f"index: {count_tokens(index)} tokens, {len(lines)} entries, longest {longest}")
        ranks = []
        for entry, question in zip(sorted(entries, key=lambda e: e.id), questions, strict=True):
            found = [hit.id for hit in agent.memory.recall(question, limit=5)]
            ranks.append(found.index(str(entry.id)) if str(entry.id) in found else None)
        print(f"recalled: {ranks.count(0)} first, {len(ranks) - ranks.count(None)} in the top five")
        print(f"add: {median(adds[10:30]):.3f} s at first, {median(adds[-20:]):.3f} s at last")
        files = [*Path(shelf.root).rglob("*.md")]
        pairs = [
            (_cpu(shelf.syncer.sync), _cpu(lambda: [f.read_bytes() for f in files]))
            for _ in range(30)
        ]
        look, read = (median(each) for each in zip(*pairs, strict=True))
        print(f"looking for edits: {look * 1000:.1f} ms, {look / read:.2f} of reading every file")
        print(
            f"doctor: {_cpu(lambda: list(shelf.health_checks(agent.home, agent.settings))):.1f} s"
        )
        print(f"purge: {_cpu(lambda: agent.forget(shelf.preview_purge(entries[-1].id))):.1f} s")


if __name__ == "__main__":
    main()
