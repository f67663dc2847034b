"""Puts the candidates in their final order."""

import logging
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from ...config.errors import ModelError
from ...models.encoders import Reranker
from . import passages, relevance, succession
from .arms import Indexes
from .candidate import Candidate
from .feature_matrix import WEIGHTS, FeatureMatrix, fill_in
from .fusion import Rankings
from .query import Query
from .weights import CROSS_ENCODER

log = logging.getLogger(__name__)

_KEPT = 30
# The cross-encoder seldom overturns a lead of this size.
_SAFE_LEAD = 1.0
# Below this logit the cross-encoder's differences are mostly noise.
_NOISE_LOGIT = -5.0


@dataclass(frozen=True)
class Ranker:
    indexes: Indexes
    zone: tzinfo
    reranker: Reranker
    pairs: int
    """The most candidates that the cross-encoder may read."""

    def rank(
        self, query: Query, rankings: Rankings, fused: list[int], limit: int | None
    ) -> list[Candidate]:
        """Best first. With no limit, only the relevant ones."""
        sheet = fill_in(self.indexes, query, rankings, fused, self.zone)
        if sheet is None:
            return []
        scores = sheet.scores()
        rows = np.lexsort((-sheet.talk.ids, -scores))[: max(_KEPT, 2 * (limit or 0))].tolist()
        ranked = [self._candidate(query, sheet, row) for row in rows]
        doubtful = in_doubt(
            [each.score for each in ranked], limit or relevance.USUAL_HITS, self.pairs
        )
        logits = self._read(query, sheet, [(rows[at], ranked[at].span) for at in doubtful])
        if logits:
            for each, logit in zip(ranked, spread(logits, doubtful, len(ranked)), strict=True):
                each.signals["cross_encoder"] = CROSS_ENCODER * conviction(logit)
        with self.indexes.record.read() as db:
            if limit is None:
                read = dict(zip((rows[at] for at in doubtful), logits, strict=False))
                by_row = dict(zip(rows, ranked, strict=True))
                ranked = relevance.cut(db, query, sheet, by_row, read)
            ranked = succession.put_current_first(db, query, sheet.talk, ranked)
        return sorted(ranked, key=lambda each: (-each.score, -each.id))

    def _candidate(self, query: Query, sheet: FeatureMatrix, row: int) -> Candidate:
        said = sheet.talk.said[row]
        parts = {name: weight * float(sheet.signals[name][row]) for name, weight in WEIGHTS.items()}
        return Candidate(
            said.id,
            sheet.arms.get(said.id, {}),
            {name: part for name, part in parts.items() if part},
            list(passages.best_span(self.indexes, query, said)),
        )

    def _read(
        self, query: Query, sheet: FeatureMatrix, spans: list[tuple[int, list[int]]]
    ) -> list[float]:
        texts = [passages.to_read(sheet.talk, row, span) for row, span in spans]
        try:
            return self.reranker.score(query.text, texts) if texts else []
        except ModelError as error:
            log.warning("Recall goes on without the reranker: %s", error)
            return []


def in_doubt(scores: list[float], hits: int, pairs: int) -> range:
    """The places, among scores that are best first, that are worth the cross-encoder's time."""
    edge = min(hits, len(scores)) - 1
    first = 0
    while first < edge and scores[first] - scores[first + 1] > _SAFE_LEAD:
        first += 1
    stop = sum(score >= scores[edge] - _SAFE_LEAD for score in scores)
    # With too few pairs for all, they go to those on either side of the last place.
    first = max(first, min(edge + 1 - pairs // 2, stop - pairs))
    return range(first, min(stop, first + pairs))


def conviction(logit: float) -> float:
    return float(np.logaddexp(0, logit - _NOISE_LOGIT))


def spread(logits: list[float], read: range, count: int) -> list[float]:
    """The unread keep their places: leaders count as the best that was read, the rest as worst."""
    return [max(logits)] * read.start + logits + [min(logits)] * (count - read.stop)
