"""Keeps a home's part of Neo4j in step with its record. It writes ids and times, never text."""

from collections.abc import Collection, Iterator
from typing import LiteralString

from sqlalchemy import Connection, select

from ...config.graph import Neo4jSettings
from ...config.paths import Home
from ...record.database import Record
from . import changes, labels, links
from .bolt import Bolt, Cypher
from .changes import Position
from .neo4j_graph import Neo4jGraph, as_number, audience_key
from .tables import graph_changes, mentions

_BATCH = 2_000
# No record has been at this position, so whatever the home has in Neo4j is deleted first.
_STALE = Position(-1)

_SCHEMA = (
    "CREATE CONSTRAINT everthread_home IF NOT EXISTS"
    " FOR (n:EverthreadHome) REQUIRE n.home IS UNIQUE",
    "CREATE CONSTRAINT everthread_item IF NOT EXISTS"
    " FOR (n:EverthreadItem) REQUIRE (n.home, n.id) IS UNIQUE",
    "CREATE CONSTRAINT everthread_entity IF NOT EXISTS"
    " FOR (n:EverthreadEntity) REQUIRE (n.home, n.id) IS UNIQUE",
    "CREATE INDEX everthread_mentions IF NOT EXISTS"
    " FOR ()-[m:MENTIONS]-() ON (m.home, m.label, m.time, m.item)",
)
_POSITION = "MATCH (h:EverthreadHome {home: $home}) RETURN h.sequence, h.stamp"
# The write locks the node until the transaction ends, so processes take turns.
_LOCK = """
MERGE (h:EverthreadHome {home: $home}) ON CREATE SET h.sequence = -1, h.stamp = 0
SET h.updated = timestamp() RETURN h.sequence, h.stamp
"""
_MOVE = "MERGE (h:EverthreadHome {home: $home}) SET h.sequence = $sequence, h.stamp = $stamp"
_SOME = " WHERE n.id IS NOT NULL WITH n LIMIT $limit DETACH DELETE n RETURN count(*)"
_CLEAR = (
    "MATCH (n:EverthreadItem {home: $home})" + _SOME,
    "MATCH (n:EverthreadEntity {home: $home})" + _SOME,
)
_DELETE_HOME = "MATCH (h:EverthreadHome {home: $home}) DELETE h"
_DELETE_ITEMS = "UNWIND $rows AS id MATCH (n:EverthreadItem {home: $home, id: id}) DETACH DELETE n"
_DELETE_LABELS = (
    "UNWIND $rows AS id MATCH (n:EverthreadEntity {home: $home, id: id}) DETACH DELETE n"
)
_PART_LABELS = """
UNWIND $rows AS id MATCH (:EverthreadEntity {home: $home, id: id})-[old:SAME_AS]->() DELETE old
"""
_JOIN_LABELS = """
UNWIND $rows AS row
MERGE (label:EverthreadEntity {home: $home, id: row[0]})
MERGE (first:EverthreadEntity {home: $home, id: row[1]})
CREATE (label)-[:SAME_AS]->(first)
"""
_ADD_MENTIONS = """
UNWIND $rows AS row
CREATE (item:EverthreadItem {home: $home, id: row[0]})
WITH item, row UNWIND row[3] AS id
MERGE (label:EverthreadEntity {home: $home, id: id})
CREATE (item)-[:MENTIONS {home: $home, label: id, item: row[0], time: row[1], audience: row[2]}]
    ->(label)
"""
_ADD_CAUSES = """
UNWIND $rows AS row
MERGE (cause:EverthreadItem {home: $home, id: row[0]})
MERGE (effect:EverthreadItem {home: $home, id: row[1]})
CREATE (cause)-[:CAUSED]->(effect)
"""


class Projection:
    def __init__(self, record: Record, home: Home, settings: Neo4jSettings) -> None:
        self._record, self._bolt = record, Bolt(settings)
        # A clone has the same record key as its original, so the folder is part of the name.
        self._home = record.keyed_hash("neo4j", str(home.root.resolve())).hex()[:16]
        self._seen = _STALE
        self.graph = Neo4jGraph(record, self._bolt, self._home)

    def is_behind(self) -> bool:
        """Going by what was last seen of it. While it is down, there is nothing to do."""
        with self._record.read() as db:
            return not self._bolt.is_down and changes.last(db) != self._seen

    def backlog(self) -> int | None:
        """How many changes it lacks, or None if it must be built anew. Asks the server."""
        found = self._bolt.run(_POSITION, home=self._home)
        self._seen = seen = Position(*found[0]) if found else _STALE
        with self._record.read() as db:
            return changes.last(db).sequence - seen.sequence if changes.includes(db, seen) else None

    def steps(self) -> Iterator[None]:
        """Each step is one transaction, so a crash loses none and repeats none."""
        backlog = self.backlog()
        if backlog is None:
            self._create_schema()
        while backlog != 0:
            yield
            with self._bolt.transaction() as cypher:
                position, backlog = self._advance(cypher)
            self._seen = position

    def mark_stale(self) -> None:
        self._create_schema()
        self._bolt.run(_MOVE, home=self._home, **_STALE._asdict())

    def drop(self) -> None:
        """Delete all that this home has in Neo4j."""
        self.mark_stale()
        while self._clear_some(self._bolt.run):
            pass
        self._bolt.run(_DELETE_HOME, home=self._home)

    def close(self) -> None:
        self._bolt.close()

    def _create_schema(self) -> None:
        with self._bolt.transaction() as cypher:
            for statement in _SCHEMA:
                cypher(statement)
        with self._bolt.transaction() as cypher:
            cypher("CALL db.awaitIndex('everthread_mentions', 30)")

    def _advance(self, cypher: Cypher) -> tuple[Position, int | None]:
        position = Position(*cypher(_LOCK, home=self._home)[0])
        with self._record.read() as db:
            if changes.includes(db, position):
                position = self._follow(db, cypher, position)
                backlog = changes.last(db).sequence - position.sequence
            else:
                position, backlog = _STALE if self._clear_some(cypher) else Position(), None
        cypher(_MOVE, home=self._home, **position._asdict())
        return position, backlog

    def _clear_some(self, cypher: Cypher) -> bool:
        return any(cypher(query, home=self._home, limit=_BATCH)[0][0] for query in _CLEAR)

    def _follow(self, db: Connection, cypher: Cypher, position: Position) -> Position:
        """Copy the present state of whatever the next changes touch."""
        later = select(graph_changes).where(graph_changes.c.sequence > position.sequence)
        batch = db.execute(later.order_by(graph_changes.c.sequence).limit(_BATCH)).all()
        item_ids = {change.item_id for change in batch if change.item_id}
        label_ids = {change.label_id for change in batch if change.label_id}
        present = labels.by_id(db, label_ids)
        merged = [(key, one.entity_id) for key, one in present.items() if key != one.entity_id]
        writes: list[tuple[LiteralString, Collection[object]]] = [
            (_DELETE_ITEMS, item_ids),
            (_DELETE_LABELS, label_ids - present.keys()),
            (_PART_LABELS, present),
            (_JOIN_LABELS, merged),
            (_ADD_MENTIONS, self._mentions(db, item_ids)),
            (_ADD_CAUSES, links.causal_links(db, item_ids)),
        ]
        for query, rows in writes:
            if rows:
                cypher(query, home=self._home, rows=list(rows))
        return Position(batch[-1].sequence, batch[-1].stamp) if batch else position

    def _mentions(self, db: Connection, ids: set[int]) -> list[tuple[int, int, str, list[int]]]:
        found: dict[int, tuple[int, int, str, list[int]]] = {}
        rows = db.execute(select(mentions).where(mentions.c.item_id.in_(ids))).all()
        keys = {each: audience_key(self._record, each) for each in {row.audience for row in rows}}
        for item_id, label_id, time, audience in rows:
            row = found.setdefault(item_id, (item_id, as_number(time), keys[audience], []))
            row[3].append(label_id)
        return list(found.values())
