"""The entity arm's latency at 10,000 and 100,000 facts, on the record and on Neo4j.

    eval "$(.ci/neo4j/start)"
    python -m benchmarks.entities.latency FOLDER

FOLDER keeps the generated homes for the next run.
"""

import argparse
import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from pydantic import SecretStr

from everthread.config.paths import Home
from everthread.config.sections import Neo4jSettings, RecallSettings
from everthread.memory.entities import links, vocabulary
from everthread.memory.entities.entities import Entities
from everthread.memory.entities.graph import RecordGraph
from everthread.memory.entities.links import Named
from everthread.memory.index import vectors
from everthread.memory.projections import PROJECTIONS
from everthread.memory.search.arms import Indexes
from everthread.memory.search.engine import Search
from everthread.memory.search.entity_arm import search_graph
from everthread.memory.search.query import Query
from everthread.memory.search.scope import Scope
from everthread.models.encoders import Embedder
from everthread.models.onnx_model import Floats
from everthread.record.database import Record, copy_database, in_batches
from everthread.record.storing import Draft, store

SIZES = (10_000, 100_000)
FACTS_AN_ENTITY = 20
FACTS_A_MESSAGE = 4
START = datetime(2015, 1, 1, tzinfo=UTC)
WARM_UP = 80

Timing = tuple[float, bool]
"""The arm's seconds, and whether it found anything."""

_ACTS = "planned,postponed,paid for,argued about,photographed,cancelled,recommended,finished"
_THINGS = "trip concert garden contract recipe marathon wedding course budget exhibition repair"
TOPICS = [f"{act} the {thing}" for act, thing in product(_ACTS.split(","), _THINGS.split())]
_FORMAL = (
    group.split()[0] for group in (vocabulary.FEMALE_NAMES + ";" + vocabulary.MALE_NAMES).split(";")
)
GIVEN = [name.title() for name in _FORMAL if name.isascii()]


class TopicEmbedder(Embedder):
    """Gives a fact its topic's vector, which spares minutes of set-up and is as costly to read."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._topics = dict(zip(TOPICS, super().embed(TOPICS), strict=True))

    def embed(self, texts: Sequence[str]) -> Floats:
        return np.stack([self._topics[text.split(",")[1].strip()] for text in texts])


class Cast:
    """People and firms whose fame follows Zipf's law. More of them appear as the facts go on."""

    def __init__(self) -> None:
        self.random = random.Random(4)
        count = SIZES[-1] // FACTS_AN_ENTITY
        self.people = [f"{self.random.choice(GIVEN)} {self._word()}" for _ in range(count)]
        self.firms = [self._word() for _ in range(count)]
        self._fame = list(accumulate(1 / rank for rank in range(1, count + 1)))

    def pick(self, names: list[str], facts: int) -> str:
        known = facts // FACTS_AN_ENTITY + 10
        return self.random.choices(names[:known], cum_weights=self._fame[:known])[0]

    def question(self, facts: int) -> str:
        person, firm = self.pick(self.people, facts), self.pick(self.firms, facts)
        topic, first_name = self.random.choice(TOPICS), person.split()[0]
        return self.random.choice(
            [
                f"Has {person} {topic}?",
                f"What does {first_name} do at {firm}?",
                f"who {topic} at {firm.lower()}",
                f"Why was it that somebody {topic}?",
            ]
        )

    def _word(self) -> str:
        syllables = (
            self.random.choice("bdfgklmnprstvz") + self.random.choice("aeiou") for _ in "1234"
        )
        return "".join(syllables).title()


def add_facts(record: Record, cast: Cast, numbers: Sequence[int]) -> None:
    with record.write() as db:
        for group in in_batches(numbers, FACTS_A_MESSAGE):
            when = START + timedelta(minutes=50 * group[0])
            casts = [
                [cast.pick(names, n) for names in (cast.people, cast.people, cast.firms)]
                for n in group
            ]
            texts = [f"{a}, {cast.random.choice(TOPICS)}, with {b} at {c}." for a, b, c in casts]
            said = store(db, [Draft("message", texts[0], "owner", when, "user")])
            ids = store(
                db, [Draft("fact", text, "owner", when, derived_from=said) for text in texts]
            )
            for item_id, names in zip(ids, casts, strict=True):
                types = ("person", "person", "organization")
                links.link(db, item_id, [Named(*each) for each in zip(names, types, strict=True)])
            links.add_cause(db, cast.random.randint(1, ids[0]), ids[-1])


def build(folder: Path) -> None:
    cast, settings = Cast(), RecallSettings()
    embedder, by_topic = Embedder(settings.embedder), TopicEmbedder(settings.embedder)
    home = Home(folder / "growing")
    home.create()
    with closing(Record(home.record, PROJECTIONS)) as record:
        search = Search(record, home, settings, UTC, {})
        for start, size in zip((0, *SIZES), SIZES, strict=False):
            began = time.process_time()
            for numbers in in_batches(range(start, size), 2_000):
                add_facts(record, cast, numbers)
            list(Entities(record, home, embedder, Neo4jSettings()).steps())
            each = (time.process_time() - began) / (size - start)
            print(f"{size:,} facts: {each * 1e3:.1f} ms of CPU to store, link and scan each")
            with record.read() as db:
                waiting = vectors.unembedded(db, embedder.space)
            for ids in in_batches(waiting, 2_000):
                vectors.embed(record, by_topic, ids, threading.Event())
            Home(folder / str(size)).create()
            copy_database(home.record, Home(folder / str(size)).record)
        search.close()


def timed_arm(stack: ExitStack, home: Home, neo4j: Neo4jSettings) -> Callable[[str], Timing]:
    timings: list[Timing] = []

    def arm(indexes: Indexes, query: Query) -> list[int]:
        began = time.perf_counter()
        found = search_graph(entities.graph(), indexes, query)
        timings.append((time.perf_counter() - began, bool(found)))
        return found

    def ask(question: str) -> Timing:
        search.search_arm("entities", search.plan(question, datetime.now(UTC), Scope()))
        return timings.pop()

    record = stack.enter_context(closing(Record(home.record, PROJECTIONS)))
    settings = RecallSettings(arms=("entities",), effort="fast")
    search = stack.enter_context(closing(Search(record, home, settings, UTC, {"entities": arm})))
    entities = stack.enter_context(closing(Entities(record, home, search.embedder, neo4j)))
    began = time.perf_counter()
    list(entities.steps())
    print(f"  {home.root.name} facts: caught up in {time.perf_counter() - began:.0f} s")
    assert isinstance(entities.graph(), RecordGraph) != bool(neo4j.uri)
    return ask


def measure(folder: Path, name: str, neo4j: Neo4jSettings, questions: int) -> None:
    print(name)
    cast, timings = Cast(), {size: list[Timing]() for size in SIZES}
    with ExitStack() as stack:
        arms = {size: timed_arm(stack, Home(folder / str(size)), neo4j) for size in SIZES}
        # The sizes take turns, so that other load on the machine falls on both alike.
        for _, size in product(range(WARM_UP + questions), SIZES):
            timings[size].append(arms[size](cast.question(size)))
    small, large = (np.array(timings[size][WARM_UP:]) for size in SIZES)
    before, after = (np.percentile(run[:, 0], [50, 95]) * 1e3 for run in (small, large))
    print(
        f"  p50 {before[0]:.1f} to {after[0]:.1f} ms, "
        f"p95 {before[1]:.1f} to {after[1]:.1f} ms ({after[1] / before[1]:.2f}x)"
    )
    print(f"  questions with a hit: {small[:, 1].mean():.0%} and {large[:, 1].mean():.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", type=int, default=400)
    options = parser.parse_args()
    if not (options.folder / str(SIZES[-1])).exists():
        build(options.folder)
    measure(options.folder, "record", Neo4jSettings(), options.questions)
    if uri := os.environ.get("NEO4J_TEST_URI"):
        neo4j = Neo4jSettings(uri=uri, password=SecretStr(os.environ["NEO4J_TEST_PASSWORD"]))
        measure(options.folder, "Neo4j", neo4j, options.questions)


if __name__ == "__main__":
    main()
