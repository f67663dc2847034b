"""The entity graph's copy in Neo4j. It holds ids and times, never text."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, LiteralString, Protocol

from sqlalchemy import Connection, select

from ...config.errors import StorageError, one_line
from ...config.paths import Home
from ...config.sections import Neo4jSettings
from ...record.database import Record
from ...record.items import PRIVATE
from . import labels, links
from .graph import MentionFilter
from .tables import LogPosition, graph_changes, has_been_at, last_position, mentions

CONNECT_SECONDS = 2.0
IDLE_SECONDS = 0.2
RETRY_SECONDS = 15.0
_READ_SECONDS = 5.0
_WRITE_SECONDS = 60.0

_ENTITIES = """
UNWIND $ids AS id
MATCH (:EverthreadItem {home: $home, id: id})-[:MENTIONS]->(label)
OPTIONAL MATCH (label)-[:SAME_AS]->(first)
RETURN collect(id), collect(coalesce(first.id, label.id))
"""
# Read backwards from the index, because following a hub's edges would visit every one of them.
_NEWEST = """
UNWIND $ids AS id
MATCH (first:EverthreadEntity {home: $home, id: id}) WHERE NOT (first)-[:SAME_AS]->()
MATCH (first)<-[:SAME_AS*0..1]-(label)
CALL (label) {
    MATCH ()-[m:MENTIONS]->()
    USING INDEX SEEK m:MENTIONS(home, label, time, item)
    WHERE m.home = $home AND m.label = label.id AND $since <= m.time <= $until
        AND m.item IS NOT NULL AND ($audience IS NULL OR m.audience = $audience)
    RETURN m.time AS time, m.item AS item
    ORDER BY m.home DESC, m.label DESC, m.time DESC, m.item DESC LIMIT $limit
}
WITH DISTINCT id, time, item ORDER BY time DESC, item DESC
RETURN id, collect(item)[..$limit]
"""
_CAUSES = """
UNWIND $ids AS id
MATCH (:EverthreadItem {home: $home, id: id})-[link:CAUSED]-()
RETURN DISTINCT startNode(link).id AS cause, endNode(link).id AS effect ORDER BY cause, effect
"""

_BATCH = 2_000
# No record has been at this position, so whatever the home has in Neo4j is deleted first.
_STALE = LogPosition(-1)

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


if TYPE_CHECKING:
    from neo4j import Driver, Session


class Neo4jDown(StorageError):
    """Neo4j cannot be reached, or it refused a query."""


class Cypher(Protocol):
    def __call__(self, query: LiteralString, /, **parameters: Any) -> list[list[Any]]: ...


class Neo4jConnection:
    """The connection to Neo4j. It fails within seconds, and then at once for a while."""

    def __init__(self, settings: Neo4jSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._driver: Driver | None = None
        self._failure = (0.0, "")

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._failure[0]

    def run(self, query: LiteralString, /, **parameters: Any) -> list[list[Any]]:
        """One statement, in a transaction of its own."""
        from neo4j import Query

        with self._session() as session:
            return session.run(Query(query, timeout=_READ_SECONDS), parameters).values()

    @contextmanager
    def transaction(self) -> Iterator[Cypher]:
        with self._session() as session, session.begin_transaction(timeout=_WRITE_SECONDS) as tx:
            yield lambda query, /, **parameters: tx.run(query, parameters).values()

    def close(self) -> None:
        with self._lock:
            if self._driver:
                self._driver.close()
            self._driver = None

    @contextmanager
    def _session(self) -> Iterator["Session"]:
        from neo4j.exceptions import AuthError, DriverError, Neo4jError

        if self.is_down:
            raise Neo4jDown(self._failure[1])
        try:
            with self._connect().session(database=self._settings.database) as session:
                yield session
        except (DriverError, Neo4jError, OSError, ValueError) as error:
            refused = isinstance(error, AuthError)
            cause = "it refused the user or password" if refused else one_line(error, 160)
            message = f"Neo4j at {self._settings.uri} cannot be used: {cause.rstrip('.')}."
            self._failure = (time.monotonic() + RETRY_SECONDS, message)
            raise Neo4jDown(message) from error

    def _connect(self) -> "Driver":
        from neo4j import GraphDatabase

        settings, password = self._settings, self._settings.password
        with self._lock:
            self._driver = self._driver or GraphDatabase.driver(
                settings.uri or "",
                auth=(settings.user, password.get_secret_value()) if password else None,
                connection_timeout=CONNECT_SECONDS,
                connection_acquisition_timeout=CONNECT_SECONDS,
                # An idle connection is tested first, or a frozen server would hold up a turn.
                liveness_check_timeout=IDLE_SECONDS,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
            return self._driver


def _microseconds(moment: datetime) -> int:
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def _audience_key(record: Record, audience: str) -> str:
    """A hash of the audience, since a group's name stays out of Neo4j as all text does."""
    return record.keyed_hash("audience", audience).hex()[:16]


class Neo4jGraph:
    """The graph on Neo4j: the same answers as `RecordGraph`, in Cypher."""

    def __init__(self, record: Record, connection: Neo4jConnection, home_key: str) -> None:
        self._record, self._connection, self.home_key = record, connection, home_key

    def entities_of(self, item_ids: Collection[int]) -> dict[int, list[int]]:
        if not item_ids:
            return {}
        (columns,) = self._connection.run(_ENTITIES, home=self.home_key, ids=list(item_ids))
        return links.grouped(sorted(set(zip(*columns, strict=True))))

    def newest_items(
        self, entity_ids: Collection[int], mention_filter: MentionFilter, limit: int
    ) -> dict[int, list[int]]:
        if not entity_ids:
            return {}
        private = mention_filter.audience == PRIVATE
        rows = self._connection.run(
            _NEWEST,
            home=self.home_key,
            ids=list(entity_ids),
            since=_microseconds(mention_filter.since),
            until=_microseconds(mention_filter.until),
            audience=None if private else _audience_key(self._record, mention_filter.audience),
            limit=limit,
        )
        return {row[0]: row[1] for row in rows}

    def causal_links(self, item_ids: Collection[int]) -> list[tuple[int, int]]:
        rows = (
            self._connection.run(_CAUSES, home=self.home_key, ids=list(item_ids))
            if item_ids
            else []
        )
        return [(cause, effect) for cause, effect in rows]


class Neo4jProjection:
    """Keeps a home's part of Neo4j in step with its record."""

    def __init__(self, record: Record, home: Home, settings: Neo4jSettings) -> None:
        self._record, self._connection = record, Neo4jConnection(settings)
        # A clone has the same record key as its original, so the folder is part of the name.
        self._home = record.keyed_hash("neo4j", str(home.root.resolve())).hex()[:16]
        self._seen = _STALE
        self.graph = Neo4jGraph(record, self._connection, self._home)

    def is_behind(self) -> bool:
        """Whether it lacked changes when last seen. False while it is down."""
        with self._record.read() as db:
            return not self._connection.is_down and last_position(db) != self._seen

    def backlog(self) -> int | None:
        """How many changes it lacks, or None if it must be built anew. Asks the server."""
        found = self._connection.run(_POSITION, home=self._home)
        self._seen = seen = LogPosition(*found[0]) if found else _STALE
        with self._record.read() as db:
            return last_position(db).sequence - seen.sequence if has_been_at(db, seen) else None

    def steps(self) -> Iterator[None]:
        """Catch up, one transaction a step, so that a crash loses none and repeats none."""
        backlog = self.backlog()
        if backlog is None:
            self._create_schema()
        while backlog != 0:
            yield
            with self._connection.transaction() as cypher:
                position, backlog = self._advance(cypher)
            self._seen = position

    def mark_stale(self) -> None:
        self._create_schema()
        self._connection.run(_MOVE, home=self._home, **_STALE._asdict())

    def drop(self) -> None:
        """Delete all that this home has in Neo4j."""
        self.mark_stale()
        while self._clear_some(self._connection.run):
            pass
        self._connection.run(_DELETE_HOME, home=self._home)

    def close(self) -> None:
        self._connection.close()

    def _create_schema(self) -> None:
        with self._connection.transaction() as cypher:
            for statement in _SCHEMA:
                cypher(statement)
        with self._connection.transaction() as cypher:
            cypher("CALL db.awaitIndex('everthread_mentions', 30)")

    def _advance(self, cypher: Cypher) -> tuple[LogPosition, int | None]:
        position = LogPosition(*cypher(_LOCK, home=self._home)[0])
        with self._record.read() as db:
            if has_been_at(db, position):
                position = self._follow(db, cypher, position)
                backlog = last_position(db).sequence - position.sequence
            else:
                position, backlog = _STALE if self._clear_some(cypher) else LogPosition(), None
        cypher(_MOVE, home=self._home, **position._asdict())
        return position, backlog

    def _clear_some(self, cypher: Cypher) -> bool:
        return any(cypher(query, home=self._home, limit=_BATCH)[0][0] for query in _CLEAR)

    def _follow(self, db: Connection, cypher: Cypher, position: LogPosition) -> LogPosition:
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
        return LogPosition(batch[-1].sequence, batch[-1].stamp) if batch else position

    def _mentions(self, db: Connection, ids: set[int]) -> list[tuple[int, int, str, list[int]]]:
        found: dict[int, tuple[int, int, str, list[int]]] = {}
        rows = db.execute(select(mentions).where(mentions.c.item_id.in_(ids))).all()
        keys = {each: _audience_key(self._record, each) for each in {row.audience for row in rows}}
        for item_id, label_id, moment, audience in rows:
            row = found.setdefault(item_id, (item_id, _microseconds(moment), keys[audience], []))
            row[3].append(label_id)
        return list(found.values())
