"""The entity arm: spreads from the entities in a question and in its best keyword hits."""

import math
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime

from ...config.errors import ModelError
from ..entities import scanning
from ..entities.graph import MentionFilter, RecordGraph, count_ties
from ..entities.neo4j_graph import Neo4jGraph
from ..index import keywords, vectors
from .arms import Indexes, keyword
from .query import Query
from .scope import Scope

# An entity with this many items is a hub: only its newest are read, and only if it is named.
HUB_ITEMS = 60
_SEED_HITS = 5
_MOST_ASSOCIATES = 6
_MOST_COMPARED = 150
# What is left of an item's or entity's weight after one step away from it.
_BY_ENTITY, _BY_CAUSE = 0.4, 0.7
# A gain of 0.1 in similarity is worth about a doubling of weight.
_SIMILARITY = 7.0

Weights = dict[int, float]

# A text that shares only commoner words with a question is no lead, and ranking all of those is
# the one cost that would grow with the record.
COMMON_TERM_TEXTS = 1_000


def search_graph(graph: RecordGraph | Neo4jGraph, indexes: Indexes, query: Query) -> list[int]:
    """Items that the graph connects to the query, best first."""
    with indexes.record.read() as db:
        named = {key: 1 / len(ids) for ids in scanning.named_in(db, query.text) for key in ids}
    hits = hits_on_rare_terms(indexes, query)
    seeds = {item_id: 1 / rank for rank, item_id in enumerate(hits[:_SEED_HITS], 1)}
    mention_filter = _filter_of(query.scope)
    items_of = graph.newest_items(named, mention_filter, HUB_ITEMS)
    direct = {item_id for found in items_of.values() for item_id in found}
    entities_of = graph.entities_of({*direct, *hits})

    weights = defaultdict[int, float](float)
    for item_id, entity_ids in entities_of.items():
        for key in named.keys() & entity_ids:
            weight = named[key] * _rarity(len(items_of.get(key, ())))
            weights[item_id] += weight * (1 + seeds.get(item_id, 0))

    with indexes.record.read() as db:
        ties = count_ties(db, {key: entities_of.get(key, []) for key in direct}, named)
    associates = {key: count / (count + 1) for key, count in ties.items()}
    for item_id, weight in seeds.items():
        for key in set(entities_of.get(item_id, ())) - named.keys():
            associates[key] = associates.get(key, 0) + weight
    closest = _heaviest(associates, _MOST_ASSOCIATES)
    for key, found in graph.newest_items(closest, mention_filter, HUB_ITEMS).items():
        if len(found) < HUB_ITEMS:
            for item_id in found:
                weights[item_id] += _BY_ENTITY * min(associates[key], 1) * _rarity(len(found))

    origins = {key: weights[key] for key in _heaviest(weights, _SEED_HITS)} | seeds
    for link in graph.causal_links(origins):
        for near, far in (link, link[::-1]):
            if near in origins:
                weights[far] += _BY_CAUSE * origins[near]
    return _rank(indexes, query, weights)


def _rank(indexes: Indexes, query: Query, weights: Weights) -> list[int]:
    """Order connected items by their weight in the graph and their similarity to the query."""
    with indexes.record.read() as db:
        ids = query.compiled_scope.keep(db, _heaviest(weights, len(weights)))
    ids = ids[: max(_MOST_COMPARED, query.depth)]
    similarity = _similarities(indexes, query, ids) if ids else {}
    usual = sum(similarity.values()) / max(len(similarity), 1)
    scores = {key: math.log(weights[key]) + _SIMILARITY * similarity.get(key, usual) for key in ids}
    return _heaviest(scores, query.depth)


def _similarities(indexes: Indexes, query: Query, ids: list[int]) -> Weights:
    try:
        vector = indexes.embedder.embed_query(query.subject)
    except ModelError:  # The semantic arm reports it.
        return {}
    with indexes.record.read() as db:
        return vectors.best_similarity(db, indexes.embedder.space, ids, vector)


def _rarity(item_count: int) -> float:
    return 1 / math.log2(item_count + 2)


def _heaviest(weights: Weights, count: int) -> list[int]:
    return sorted(weights, key=lambda key: (-weights[key], -key))[:count]


def _filter_of(scope: Scope) -> MentionFilter:
    ends = {"since": scope.since, "until": scope.until}
    given = {end: datetime.fromtimestamp(at, UTC) for end, at in ends.items() if at is not None}
    return MentionFilter(scope.audience, **given)


def hits_on_rare_terms(indexes: Indexes, query: Query) -> list[int]:
    """The keyword hits that the arm starts from."""
    with indexes.record.read() as db:
        rare = [
            term
            for term in query.terms
            if keywords.count(db, term, COMMON_TERM_TEXTS + 1) <= COMMON_TERM_TEXTS
        ]
    return keyword(indexes, replace(query, terms=rare)) if rare else []
