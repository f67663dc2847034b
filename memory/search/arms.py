"""The search arms. Each takes a query and returns ids of items, best first."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from sqlalchemy import ColumnElement, select

from ...models.encoders import Embedder
from ..index import vectors
from ..index.bm25 import KeywordSearch
from ..index.semantic import SemanticIndex
from ..record.database import Record
from ..record.schema import items
from .query import Query

# People often tell of a day on one of the days after it.
TELLING_DELAY = timedelta(days=2)
_MOST_IN_PERIOD = 3_000


@dataclass(frozen=True)
class Indexes:
    """What an arm can search."""

    record: Record
    embedder: Embedder
    semantic: SemanticIndex
    keywords: KeywordSearch


Arm = Callable[[Indexes, Query], list[int]]


def semantic(indexes: Indexes, query: Query) -> list[int]:
    """Closest in meaning. The index only nominates, so every process ranks by the same numbers."""
    vector = indexes.embedder.embed_query(query.subject)
    for widening in (3, 30):
        nearest = indexes.semantic.nearest(vector, query.depth * widening)
        with indexes.record.read() as db:
            permitted = query.scope.permitted(db, list(nearest))
        if len(permitted) >= query.depth:
            return _by_similarity(indexes, query, permitted)
    # So little is permitted that it is quicker to compare all of it.
    return _by_similarity(indexes, query, _newest(indexes, query, None))


def keyword(indexes: Indexes, query: Query) -> list[int]:
    """Best by BM25."""
    ranked = (item_id for item_id, _ in indexes.keywords.search(query.terms))
    found: list[int] = []
    with indexes.record.read() as db:
        while len(found) < query.depth and (batch := list(islice(ranked, query.depth * 4))):
            found += query.scope.permitted(db, batch)
    return found[: query.depth]


def temporal(indexes: Indexes, query: Query) -> list[int]:
    """Said in the period that the query asks about, closest in meaning first."""
    if query.period is None:
        return []
    start, end = (datetime.fromtimestamp(moment, UTC) for moment in query.period)
    during = items.c.time.between(start, end + TELLING_DELAY)
    return _by_similarity(indexes, query, _newest(indexes, query, _MOST_IN_PERIOD, during))


ARMS: dict[str, Arm] = {"semantic": semantic, "keyword": keyword, "temporal": temporal}


def _newest(
    indexes: Indexes, query: Query, limit: int | None, *conditions: ColumnElement[bool]
) -> list[int]:
    with indexes.record.read() as db:
        matching = select(items.c.id).where(*query.scope.conditions(db), *conditions)
        return list(db.scalars(matching.order_by(items.c.time.desc()).limit(limit)))


def _by_similarity(indexes: Indexes, query: Query, ids: list[int]) -> list[int]:
    if not ids:
        return []
    vector = indexes.embedder.embed_query(query.subject)
    with indexes.record.read() as db:
        matches = vectors.best_pieces(db, indexes.embedder.space, ids, vector)
    return sorted(matches, key=lambda key: (-matches[key].similarity, -key))[: query.depth]
