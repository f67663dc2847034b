"""One agent's entities, put together."""

import logging
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import func, select

from ...config.errors import InputError, ModelError
from ...config.graph import Neo4jSettings
from ...config.limits import storable
from ...config.paths import Home
from ...models.encoders import Embedder
from ...record.database import Record
from ...record.items import Item, load_items, parse_id
from ..search.arms import Indexes
from ..search.query import Query
from . import (
    corrections,
    decisions,
    judging,
    labels,
    links,
    lookup,
    meaning,
    scanning,
    strength,
    tables,
)
from .arm import expand
from .bolt import Neo4jDown
from .graph import Graph, RecordGraph
from .health import check
from .labels import Entity, load_entities
from .projection import Projection

__all__ = ["Entities", "Entity", "check"]

log = logging.getLogger(__name__)

_SHOWN_TIES = 10
_RETRY_EMBEDDER_SECONDS = 60


@dataclass(frozen=True)
class Tie:
    entity: Entity
    strength: int
    """How many independent sources name the two together."""


@dataclass(frozen=True)
class Overview:
    entity: Entity
    mentions: int
    ties: list[Tie]
    newest: list[Item]


class Entities:
    def __init__(
        self, record: Record, home: Home, embedder: Embedder, settings: Neo4jSettings
    ) -> None:
        self._record, self._embedder = record, embedder
        self._embedded = RecordGraph(record)
        self._projection = Projection(record, home, settings) if settings.uri else None
        self._embed_after = 0.0
        self._reported = ""

    def graph(self) -> Graph:
        """Neo4j if it is set, though the record answers while Neo4j lags. Raises if it is down."""
        if self._projection and self._projection.backlog() == 0:
            return self._projection.graph
        return self._embedded

    def arm(self, indexes: Indexes, query: Query) -> list[int]:
        return expand(self.graph(), indexes, query)

    def is_behind(self) -> bool:
        with self._record.read() as db:
            if scanning.backlog(db):
                return True
            if self._may_embed() and meaning.unembedded(db, self._embedder.space, 1):
                return True
        return bool(self._projection and self._projection.is_behind())

    def steps(self) -> Iterator[tuple[int, int]]:
        """Catch up in short steps, yielding how many items are done and the total.

        What needs a missing embedder or Neo4j is left for later, and is no error.
        """
        with self._record.read() as db:
            done, total = 0, scanning.backlog(db)
        while done < total:
            yield done, total
            with self._record.write() as db:
                # Nothing is left if another process has done the rest.
                done += scanning.scan_next(db) or total
        yield total, total
        try:
            while self._may_embed() and meaning.compare_next(self._record, self._embedder):
                yield total, total
        except ModelError:  # The indexer reports it.
            self._embed_after = time.monotonic() + _RETRY_EMBEDDER_SECONDS
        try:
            for _ in self._projection.steps() if self._projection else ():
                yield total, total
            self._reported = ""
        except Neo4jDown as error:
            if str(error) != self._reported:
                log.warning("%s The graph will catch up when it is back.", error)
            self._reported = str(error)

    def rebuild(self) -> None:
        """Make anew what is derived from the graph. Merges and splits are kept."""
        with self._record.write() as db:
            labels.rebuild_keys(db)
        if self._projection:
            self._projection.mark_stale()
        for _ in self.steps():
            pass

    def drop_projection(self) -> None:
        """Delete this home's part of Neo4j, before the home itself is deleted."""
        if self._projection:
            self._projection.drop()

    def close(self) -> None:
        if self._projection:
            self._projection.close()

    def find(self, name: str) -> list[Entity]:
        """The entities that go by this name, in any spelling, or have this id, such as e12."""
        with self._record.read() as db:
            ids = lookup.called(db, storable(name))
            found = load_entities(db, ids)
        return [found[entity_id] for entity_id in ids]

    def get(self, name: str) -> Entity:
        """The one entity that `find` finds."""
        found = self.find(name)
        if not found:
            raise InputError(f"Nothing is called {name!r}. See `everthread entities list`.")
        if len(found) > 1:
            choices = ", ".join(f"e{each.id} {each.full_name}" for each in found[:10])
            raise InputError(f"{name!r} could be {choices}. Give its id.")
        return found[0]

    def all(self, limit: int | None = None) -> list[Entity]:
        """The most mentioned first."""
        entity_id = tables.labels.c.entity_id
        count = func.count(tables.mentions.c.item_id.distinct())
        ranked = select(entity_id).join(tables.mentions).group_by(entity_id)
        with self._record.read() as db:
            ids = db.scalars(ranked.order_by(count.desc(), entity_id).limit(limit)).all()
            found = load_entities(db, ids)
        return [found[each] for each in ids]

    def overview(self, name: str, limit: int = 10) -> Overview:
        entity = self.get(name)
        with self._record.read() as db:
            ids = links.items_of(db, entity.id)
            ties = strength.ties(db, links.named_with(db, entity.id), [entity.id])
            strongest = dict(ties.most_common(_SHOWN_TIES))
            others, newest = load_entities(db, strongest), load_items(db, ids[-limit:])
        shown = [Tie(others[key], count) for key, count in strongest.items()]
        return Overview(entity, len(ids), shown, [newest[key] for key in ids[-limit:]])

    def merge(self, one: str, other: str) -> Entity:
        ids = self.get(one).id, self.get(other).id
        with self._record.write() as db:
            corrections.merge(db, *ids)
            return load_entities(db, ids)[ids[0]]

    def split(
        self, entity: str, names: Collection[str] = (), items: Collection[str | int] = ()
    ) -> list[Entity]:
        """Take some names, or some items, out of an entity. Returns the rest of it, then them."""
        if bool(names) == bool(items):
            raise InputError("Give either the names or the items that are someone else's.")
        entity_id = self.get(entity).id
        with self._record.write() as db:
            if names:
                ids = corrections.split_names(db, entity_id, names)
            else:
                ids = corrections.split_items(db, entity_id, [parse_id(each) for each in items])
            parts = load_entities(db, ids)
        return [parts[each] for each in ids]

    def has_close_calls(self) -> bool:
        with self._record.read() as db:
            return bool(decisions.waiting(db, 1))

    async def judge(self, ask: judging.Ask, run_id: int | None = None) -> None:
        """Put the close calls to a model. Those that it fails to answer stay queued."""
        await judging.judge(self._record, ask, run_id)

    def _may_embed(self) -> bool:
        return time.monotonic() >= self._embed_after
