"""Precision and recall of entity merging, before any model judges.

    python -m benchmarks.entities.merging [--errors]

Each pair is linked alone into an empty graph, in both orders, with the default embedder.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from everthread.agent import Agent
from everthread.memory.entities import links
from everthread.memory.entities.links import Named
from everthread.memory.memory import Memory
from everthread.record.storing import Draft, store

SETS = ("tuning", "held_out")
_NAME = re.compile(r"(.+?)(?: \((.+)\))?")


@dataclass(frozen=True)
class Pair:
    language: str
    line: str
    same: bool
    names: tuple[Named, ...]


@dataclass(frozen=True)
class Outcome:
    pair: Pair
    merged: bool
    queued: bool


def read_pairs(name: str) -> Iterator[Pair]:
    language = ""
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            language = line.strip("[]")
        elif not line.startswith("#"):
            mark, types, one, other = line.split(" | ")
            first, _, second = types.partition("/")
            names = _named(one, first), _named(other, second or first)
            yield Pair(language, line, mark == "=", names)


def _named(text: str, type: str) -> Named:
    parts = _NAME.fullmatch(text)
    assert parts
    return Named(parts[1], "" if type == "text" else type, qualifier=parts[2])


def try_pair(memory: Memory, item_ids: list[int], pair: Pair) -> Outcome:
    """A right merge must happen in both orders; a wrong one counts if it happens in either."""
    merged, queued = [], False
    for names in (pair.names, pair.names[::-1]):
        with memory.record.write() as db:
            for item_id, named in zip(item_ids, names, strict=True):
                links.link(db, item_id, [named])
        list(memory.entities.steps())
        merged.append(len(memory.entities.all()) == 1)
        queued = memory.entities.has_close_calls()
        with memory.record.write() as db:
            links.withdraw(db, item_ids)
    return Outcome(pair, all(merged) if pair.same else any(merged), queued)


def evaluate(memory: Memory, name: str) -> list[Outcome]:
    with memory.record.write() as db:
        item_ids = store(db, [Draft("fact", "-", "owner"), Draft("fact", "-", "owner")])
    return [try_pair(memory, item_ids, pair) for pair in read_pairs(name)]


def summary(outcomes: list[Outcome]) -> str:
    merged = [each for each in outcomes if each.merged]
    same = [each for each in outcomes if each.pair.same]
    right = sum(each.pair.same for each in merged)
    queued = sum(each.queued and not each.merged for each in same)
    return (
        f"{len(outcomes):4} pairs  precision {right / len(merged):.3f} ({right}/{len(merged)})  "
        f"recall {right / len(same):.3f} ({right}/{len(same)})  misses queued {queued}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--errors", action="store_true", help="list the pairs it gets wrong")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, Agent.open(home, background=False) as agent:
        for name in options.sets:
            outcomes = evaluate(agent.memory, name)
            print(f"{name:10}{summary(outcomes)}")
            for language in dict.fromkeys(each.pair.language for each in outcomes):
                print(
                    f"  {language:8}{summary([o for o in outcomes if o.pair.language == language])}"
                )
            for each in outcomes:
                if options.errors and each.merged != each.pair.same:
                    print(f"    {each.pair.line}{'  (queued)' * each.queued}")


if __name__ == "__main__":
    main()
