from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from neo4j_server import neo4j_settings

from everthread.config.errors import StorageError
from everthread.config.paths import Home
from everthread.config.sections import Neo4jSettings, RecallSettings
from everthread.memory.entities import links
from everthread.memory.entities.entities import Entities
from everthread.memory.index import keywords
from everthread.memory.projections import PROJECTIONS
from everthread.models.encoders import Embedder
from everthread.record.database import Record
from everthread.record.storing import Draft, store


class World:
    """A record and its entities. Each item is a day later than the one before."""

    def __init__(self, root, embedder, settings):
        self.home = Home(root)
        self.home.create()
        self.record = Record(self.home.record, PROJECTIONS)
        self.entities = Entities(self.record, self.home, embedder, settings)
        self._days = count()
        self.write(keywords.rebuild)

    @staticmethod
    def day(number):
        return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number)

    def write(self, change, *arguments):
        with self.record.write() as db:
            return change(db, *arguments)

    def add(self, *texts, kind="message", origin="owner", **fields):
        drafts = [Draft(kind, text, origin, self.day(next(self._days)), **fields) for text in texts]
        return self.write(store, drafts)

    def say(self, *texts, **fields):
        ids = self.add(*texts, **fields)
        self.catch_up()
        return ids

    def fact(self, text, *named, run_id=None, **fields):
        (item_id,) = self.add(text, kind="fact", **fields)
        self.write(links.link, item_id, named, run_id)
        return item_id

    def catch_up(self):
        list(self.entities.steps())

    def groups(self):
        """Each entity's names."""
        return sorted(sorted([each.name, *each.aliases]) for each in self.entities.all())


@pytest.fixture(scope="session")
def embedder():
    return Embedder(RecallSettings().embedder)


@pytest.fixture
def new_world(tmp_path, embedder):
    worlds = []

    def new(settings=None, root=None):
        root = root or tmp_path / f"world{len(worlds)}"
        worlds.append(World(root, embedder, settings or Neo4jSettings()))
        return worlds[-1]

    yield new
    for world in worlds:
        with suppress(StorageError):
            world.entities.drop_projection()
        world.entities.close()
        world.record.close()


@pytest.fixture
def world(new_world, home):
    return new_world(root=home)


@pytest.fixture(params=["record", "neo4j"])
def either_world(request, new_world, home):
    """Runs the test on each back end."""
    return new_world(neo4j_settings() if request.param == "neo4j" else None, home)
