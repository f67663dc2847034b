"""Fuses the arms' rankings, then puts the best candidates in their final order."""

import logging
from dataclasses import dataclass, field

from ...config.errors import ModelError
from ...models.encoders import Reranker
from ..index import vectors
from ..index.pieces import Span, pieces_of
from ..record.items import Item, load_items
from .arms import TELLING_DELAY, Indexes
from .query import Query

log = logging.getLogger(__name__)

Rankings = dict[str, list[int]]

_RRF_K = 20
_CROSS_ENCODED = 20
# A hit's score is the weighted sum of these signals.
WEIGHTS = {"fusion": 40.0, "speaker": 2.0, "period": 2.0, "cross_encoder": 0.35}


@dataclass
class Candidate:
    id: int
    arms: dict[str, int]
    """Its rank, from 1, in each arm that found it."""
    signals: dict[str, float]
    span: list[int] = field(default_factory=list)
    """Start and stop of the piece of its text that matches best."""
    score: float = 0.0


def fuse(rankings: Rankings) -> list[Candidate]:
    """Reciprocal rank fusion."""
    ranks: dict[int, dict[str, int]] = {}
    for arm, ids in sorted(rankings.items()):
        for rank, item_id in enumerate(ids, 1):
            ranks.setdefault(item_id, {}).setdefault(arm, rank)
    fused = [
        Candidate(item_id, arms, {"fusion": sum(1 / (_RRF_K + rank) for rank in arms.values())})
        for item_id, arms in ranks.items()
    ]
    return _best_first(fused)


def rerank(
    indexes: Indexes, reranker: Reranker | None, query: Query, candidates: list[Candidate]
) -> list[Candidate]:
    with indexes.record.read() as db:
        # Checked here as well as in the arms, because an arm may be anyone's code.
        found = load_items(db, query.scope.permitted(db, [each.id for each in candidates]))
    candidates = [each for each in candidates if each.id in found]
    matches = _closest_pieces(indexes, query, list(found))
    for each in candidates:
        item, match = found[each.id], matches.get(each.id)
        each.signals["speaker"] = float(item.speaker in query.speakers)
        each.signals["period"] = float(_said_during(item, query))
        each.signals["similarity"] = match.similarity if match else 0.0
        each.span = list(_best_span(item.text or "", query, match.span if match else None))
    candidates = _best_first(candidates)
    head, tail = candidates[:_CROSS_ENCODED], candidates[_CROSS_ENCODED:]
    if reranker and head:
        texts = [_as_passage(found[each.id], each.span) for each in head]
        try:
            logits = reranker.score(query.text, texts)
        except ModelError as error:
            log.warning("Recall goes on without the reranker: %s", error)
            return candidates
        for each, logit in zip(head, logits, strict=True):
            each.signals["cross_encoder"] = logit
        for each in tail:  # Unread, they are taken to be no better than the worst that was read.
            each.score += WEIGHTS["cross_encoder"] * min(logits)
    return _best_first(head) + tail


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    for each in candidates:
        each.score = sum(weight * each.signals.get(name, 0.0) for name, weight in WEIGHTS.items())
    return sorted(candidates, key=lambda each: (-each.score, -each.id))


def _closest_pieces(indexes: Indexes, query: Query, ids: list[int]) -> dict[int, vectors.Match]:
    try:
        vector = indexes.embedder.embed_query(query.subject) if ids else None
    except ModelError:  # The semantic arm has reported it.
        vector = None
    if vector is None:
        return {}
    with indexes.record.read() as db:
        return vectors.best_pieces(db, indexes.embedder.space, ids, vector)


def _said_during(item: Item, query: Query) -> bool:
    if query.period is None:
        return False
    return (
        query.period[0] <= item.time.timestamp() < query.period[1] + TELLING_DELAY.total_seconds()
    )


def _best_span(text: str, query: Query, closest: Span | None) -> Span:
    """The piece with most of the query's terms; among equals, the closest in meaning."""

    def worth(span: Span) -> tuple[int, bool]:
        piece = text[slice(*span)].casefold()
        return sum(len(term) for term in query.terms if term in piece), span == closest

    return max(pieces_of(text), key=worth)


def _as_passage(item: Item, span: list[int]) -> str:
    piece = (item.text or "")[slice(*span)]
    return piece if item.speaker in (None, "user", "assistant") else f"{item.speaker}: {piece}"
