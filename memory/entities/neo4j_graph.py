"""The graph's back end on Neo4j: the same answers as `RecordGraph`, in Cypher."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from ...record.database import Record
from ...record.items import PRIVATE
from .bolt import Bolt
from .graph import Window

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


def as_number(time: datetime) -> int:
    return (time - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def audience_key(record: Record, audience: str) -> str:
    """A group's name stays out of Neo4j, as all text does."""
    return record.keyed_hash("audience", audience).hex()[:16]


class Neo4jGraph:
    def __init__(self, record: Record, bolt: Bolt, home_key: str) -> None:
        self._record, self._bolt, self.home_key = record, bolt, home_key

    def entities_of(self, item_ids: Collection[int]) -> dict[int, list[int]]:
        if not item_ids:
            return {}
        (columns,) = self._bolt.run(_ENTITIES, home=self.home_key, ids=list(item_ids))
        found: dict[int, list[int]] = {}
        for item_id, entity_id in sorted(set(zip(*columns, strict=True))):
            found.setdefault(item_id, []).append(entity_id)
        return found

    def newest_items(
        self, entity_ids: Collection[int], window: Window, limit: int
    ) -> dict[int, list[int]]:
        if not entity_ids:
            return {}
        private = window.audience == PRIVATE
        rows = self._bolt.run(
            _NEWEST,
            home=self.home_key,
            ids=list(entity_ids),
            since=as_number(window.since),
            until=as_number(window.until),
            audience=None if private else audience_key(self._record, window.audience),
            limit=limit,
        )
        return {row[0]: row[1] for row in rows}

    def causal_links(self, item_ids: Collection[int]) -> list[tuple[int, int]]:
        rows = self._bolt.run(_CAUSES, home=self.home_key, ids=list(item_ids)) if item_ids else []
        return [(cause, effect) for cause, effect in rows]
