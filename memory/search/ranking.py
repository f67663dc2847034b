"""Puts the candidates in their final order, and says which of them are relevant at all."""

import logging
import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from ...config.errors import ModelError
from ...models.encoders import Reranker
from ..entities.lookup import named_in
from ..entities.spotting import spot
from . import cues, passages, succession
from .arms import ARMS, Indexes
from .candidate import Candidate
from .fusion import Rankings
from .query import Query
from .sheet import WEIGHTS, Sheet, fill_in
from .stretches import Column
from .weights import CROSS_ENCODER

log = logging.getLogger(__name__)

USUAL_HITS = 10
_KEPT = 30
# The cross-encoder seldom overturns a lead of this size.
_SAFE_LEAD = 1.0
# Below this logit the cross-encoder's differences are mostly noise.
_NOISE_LOGIT = -5.0
# A hit this far behind the best only pads the prompt.
_FAR_BEHIND = 6.5
# One this close may be the answer in other words, as "started at Helio" is to "where do I work?".
_CLOSE_BEHIND = 4.0
# With none of these, a candidate is only the least bad of an irrelevant lot.
_RELEVANT_LOGIT = -1.0
_RELEVANT_CLOSENESS = 0.35
_RELEVANT_WORDS = 0.4
_VOUCHED_RANK = 3
# Only memory can answer a personal question, so there a miss costs more than padding does.
_PERSONAL_CLOSENESS = 0.25
# A fact is short, and names the thing ("a Skoda") where the question names its kind ("car").
_PERSONAL_FACT_CLOSENESS = 0.1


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
        doubtful = in_doubt([each.score for each in ranked], limit or USUAL_HITS, self.pairs)
        logits = self._read(query, sheet, [(rows[at], ranked[at].span) for at in doubtful])
        if logits:
            for each, logit in zip(ranked, spread(logits, doubtful, len(ranked)), strict=True):
                each.signals["cross_encoder"] = CROSS_ENCODER * conviction(logit)
        with self.indexes.record.read() as db:
            if limit is None:
                read = dict(zip((rows[at] for at in doubtful), logits, strict=False))
                vouching = rankings.keys() - ARMS
                # With no name to start from, that arm follows any word that a text shares.
                if rankings.get("entities") and not named_in(db, query.text):
                    vouching.remove("entities")
                by_row = dict(zip(rows, ranked, strict=True))
                ranked = _relevant(query, sheet, by_row, read, vouching)
            ranked = succession.put_current_first(db, query, sheet.talk, ranked)
        return sorted(ranked, key=lambda each: (-each.score, -each.id))

    def _candidate(self, query: Query, sheet: Sheet, row: int) -> Candidate:
        said = sheet.talk.said[row]
        parts = {name: weight * float(sheet.signals[name][row]) for name, weight in WEIGHTS.items()}
        return Candidate(
            said.id,
            sheet.arms.get(said.id, {}),
            {name: part for name, part in parts.items() if part},
            list(passages.best_span(self.indexes, query, said)),
        )

    def _read(self, query: Query, sheet: Sheet, spans: list[tuple[int, list[int]]]) -> list[float]:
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


def _is_close(query: Query, sheet: Sheet) -> Column:
    if not cues.is_personal(query.text):
        return sheet.closeness > _RELEVANT_CLOSENESS
    least = np.where(sheet.signals["distilled"], _PERSONAL_FACT_CLOSENESS, _PERSONAL_CLOSENESS)
    return sheet.closeness > least


def _holds_a_name(query: Query, sheet: Sheet) -> Column:
    """A name says what the question is about, however many of its other words a text lacks."""
    names = "|".join(re.escape(each.name) for each in spot(query.subject) if each.sure)
    # Case counts: Rust is not the rust on a chain.
    named = re.compile(rf"\b(?:{names})\b")
    return np.array([bool(names and named.search(each.text)) for each in sheet.talk.said])


def _relevant(
    query: Query,
    sheet: Sheet,
    ranked: dict[int, Candidate],
    logits: dict[int, float],
    vouching: set[str],
) -> list[Candidate]:
    convincing = (
        _is_close(query, sheet)
        | (sheet.signals["words"] >= _RELEVANT_WORDS)
        | _holds_a_name(query, sheet)
        | (sheet.signals["said_in_period"] + sheet.signals["refers_to_period"] > 0)
    )
    for row, each in ranked.items():
        vouched = any(rank <= _VOUCHED_RANK for arm, rank in each.arms.items() if arm in vouching)
        convincing[row] |= vouched or logits.get(row, -np.inf) > _RELEVANT_LOGIT
    # An answer often shares nothing with the question but its neighbours.
    relevant = sheet.talk.best_within(convincing, 2, 1) > 0
    by_score = sorted(ranked, key=lambda row: -ranked[row].score)
    behind = {row: ranked[by_score[0]].score - ranked[row].score for row in by_score}
    kept = {row for row in by_score if relevant[row] and behind[row] <= _FAR_BEHIND}
    if kept:
        kept.update(row for row in by_score[:USUAL_HITS] if behind[row] <= _CLOSE_BEHIND)
    return [each for row, each in ranked.items() if row in kept]
