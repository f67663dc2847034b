"""Everthread, through its public API."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from everthread.agent import Agent
from everthread.config.editing import update_settings
from everthread.config.paths import Home

from .data import HITS, History


class Everthread:
    def __init__(self, agent: Agent) -> None:
        self.memory = agent.memory

    def store(self, history: History) -> None:
        self.memory.import_file(history.path)

    def recall(self, question: str, now: datetime) -> list[str | None]:
        return [hit.external_id for hit in self.memory.recall(question, limit=HITS, now=now)]


@contextmanager
def default(folder: Path, **recall: object) -> Iterator[Everthread]:
    changes = {f"recall.{name}": value for name, value in recall.items()}
    update_settings(Home(folder), {"timezone": "UTC", **changes})
    with Agent.open(folder, background=False) as agent:
        # The peers, too, load their libraries and models before the clock starts.
        agent.memory.search.embedder.embed(["Load the model."])
        agent.memory.indexer.catch_up()
        yield Everthread(agent)


fast = partial(default, effort="fast")
