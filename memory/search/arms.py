"""The search arms. Each takes a query and returns ids of items, best first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, zip_longest

from sqlalchemy import ColumnElement, Connection, select

from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...record.database import Record
from ...record.schema import items
from ..entities.links import causal_neighbours
from ..index.chroma import SemanticIndex
from ..index.chroma_server import ServedIndex
from ..index.keywords import KeywordSearch
from .query import Query

ARMS_WITH_SIGNALS = ("semantic", "keyword", "temporal")
"""Ranking scores what these look for by itself. Any other arm's rank is a signal of its own."""
# People often tell of a day on one of the days after it.
TELLING_DELAY = timedelta(days=2)
_MOST_IN_PERIOD = 400
_SPREAD_FROM = 3
_SPREAD_TIME = timedelta(hours=1)
_SPREAD_ITEMS = 4


@dataclass(frozen=True)
class Indexes:
    """What an arm can search."""

    record: Record
    embedder: Embedder
    semantic: SemanticIndex | ServedIndex
    keywords: KeywordSearch


Arm = Callable[[Indexes, Query], list[int]]


def semantic(indexes: Indexes, query: Query) -> list[int]:
    """Items closest in meaning.

    The index only nominates them, so every process ranks by the same numbers.
    """
    found = _nearest(indexes, query, indexes.embedder.embed_query(query.subject))
    if not query.wish_vectors:
        return found
    preferences, instructions = (_nearest(indexes, query, each) for each in query.wish_vectors)
    few = instructions[: query.depth // 8]
    return _interleave(found[::2], preferences, found[1::2], few)[: query.depth]


def _nearest(indexes: Indexes, query: Query, vector: Floats) -> list[int]:
    widenings = () if query.scope.is_shelf else (2, 30)
    for widening in widenings:
        nearest = indexes.semantic.nearest(vector, query.depth * widening)
        found = _closest(indexes, query, list(nearest), vector)
        if len(found) == query.depth:
            break
    else:  # So little is permitted that it is quicker to compare all of it.
        with indexes.record.read() as db:
            permitted = _newest(db, query, None)
        found = _closest(indexes, query, permitted, vector)
    return _favour_speakers(_closest(indexes, query, query.spoken, vector), found, query.depth)


def keyword(indexes: Indexes, query: Query) -> list[int]:
    """Items that score best by BM25."""
    found = _permitted(indexes, query, (key for key, _ in indexes.keywords.search(query.terms)))
    if not query.spoken:
        return found
    terms, spoken = [term for term in query.terms if term not in query.names], set(query.spoken)
    scored = indexes.keywords.search(terms, (query.spoken[0], query.spoken[-1]))
    theirs = _permitted(indexes, query, (key for key, _ in scored if key in spoken))
    return _favour_speakers(theirs, found, query.depth)


def temporal(indexes: Indexes, query: Query) -> list[int]:
    """Items from the period asked about, closest in meaning first; then what surrounds them."""
    if query.period is None:
        return []
    start, end = (datetime.fromtimestamp(moment, UTC) for moment in query.period)
    during = items.c.time.between(start, end + TELLING_DELAY)
    with indexes.record.read() as db:
        said = set(_newest(db, query, _MOST_IN_PERIOD, during))
    if len(said) == _MOST_IN_PERIOD:  # Too many to compare, so the indexes nominate.
        vector = indexes.embedder.embed_query(query.subject)
        nominated = [*indexes.semantic.nearest(vector, _MOST_IN_PERIOD), *query.spoken]
        with indexes.record.read() as db:
            times = db.execute(select(items.c.id, during).where(items.c.id.in_(nominated))).all()
        said.update(item_id for item_id, is_during in times if is_during)
    theirs = said.intersection(query.spoken)
    found = _favour_speakers(
        _closest(indexes, query, list(theirs)), _closest(indexes, query, list(said)), query.depth
    )
    best, rest = found[:_SPREAD_FROM], found[_SPREAD_FROM:]
    with indexes.record.read() as db:
        causes = query.compiled_scope.keep(db, causal_neighbours(db, best))
        around = [each for item_id in best for each in _said_around(db, query, item_id)]
    return list(dict.fromkeys([*best, *causes, *_interleave(rest, around)]))[: query.depth]


def _said_around(db: Connection, query: Query, item_id: int) -> list[int]:
    """The items just before and after this one in time, in any thread."""
    time = db.execute(select(items.c.time).where(items.c.id == item_id)).scalar_one()
    before = items.c.time.between(time - _SPREAD_TIME, time), items.c.id != item_id
    after = (items.c.time > time, items.c.time <= time + _SPREAD_TIME)
    later = select(items.c.id).where(*query.compiled_scope.conditions, *after)
    return [
        *_newest(db, query, _SPREAD_ITEMS // 2, *before),
        *db.scalars(later.order_by(items.c.time, items.c.id).limit(_SPREAD_ITEMS // 2)),
    ]


def _newest(
    db: Connection, query: Query, limit: int | None, *conditions: ColumnElement[bool]
) -> list[int]:
    matching = select(items.c.id).where(*query.compiled_scope.conditions, *conditions)
    return list(db.scalars(matching.order_by(items.c.time.desc(), items.c.id.desc()).limit(limit)))


def _closest(
    indexes: Indexes, query: Query, ids: list[int], vector: Floats | None = None
) -> list[int]:
    if not ids:
        return []
    if vector is None:
        vector = indexes.embedder.embed_query(query.subject)
    return _permitted(indexes, query, iter(indexes.semantic.cache.closest_first(ids, vector)))


def _permitted(indexes: Indexes, query: Query, ranked: Iterator[int]) -> list[int]:
    found: list[int] = []
    with indexes.record.read() as db:
        while len(found) < query.depth and (batch := list(islice(ranked, query.depth * 2))):
            found += query.compiled_scope.keep(db, batch)
    return found[: query.depth]


def _favour_speakers(theirs: list[int], anyones: list[int], depth: int) -> list[int]:
    """Mix two rankings, giving two places in three to the people asked about."""
    return _interleave(theirs[::2], anyones, theirs[1::2])[:depth]


def _interleave(*rankings: list[int]) -> list[int]:
    mixed = chain.from_iterable(zip_longest(*rankings))
    return list(dict.fromkeys(each for each in mixed if each is not None))
