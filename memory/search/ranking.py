"""Puts the candidates in their final order, and drops the irrelevant ones."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import numpy as np
from sqlalchemy import Connection

from ...config.errors import ModelError
from ...models.encoders import Reranker
from ...record.details import Detail
from ...record.items import derived_from, load_items
from ..index.vectors import ROLE_NAMES, Span, pieces_of, similarities
from . import twins
from .arms import Indexes
from .candidates import Candidate, CandidateContext, ContextItem, Rankings
from .hits import describe
from .needs import Classifiers
from .query import Query
from .relevance import keep_relevant, says_nothing
from .signals import FeatureMatrix, build_matrix, find_terms

log = logging.getLogger(__name__)

_KEPT = 30
_MOST_HITS = 150
_LEADERS = 16
# In talk with an assistant the cross-encoder adds nothing, so its weight falls and it is skipped.
_LEAST_WEIGHT = 0.15
# The cross-encoder seldom overturns a lead of this size.
_SAFE_LEAD = 1.0
# Below this logit the cross-encoder's differences are mostly noise.
_NOISE_LOGIT = -5.0

# The owner says what they want first, and what they paste after it repeats its words.
_OPENING_LEAD = 0.1

_LAST_QUESTION = re.compile(r"[^.!?。！？\n]{1,120}[?？؟]\s*$")


_OUTDATED_PENALTY = 2.0
_MOST_CHANGES = 50


@dataclass(frozen=True)
class Ranker:
    """Scores candidates by their signals, then has the cross-encoder read the close ones."""

    indexes: Indexes
    classifiers: Classifiers
    zone: tzinfo
    reranker: Reranker
    pairs: int
    """The most candidates that the cross-encoder may read."""

    def rank(
        self, query: Query, rankings: Rankings, fused: list[int], limit: int | None
    ) -> list[Candidate]:
        """The candidates, best first. With no limit, only those that are worth their room."""
        matrix = build_matrix(self.indexes, self.classifiers, query, rankings, fused, self.zone)
        if matrix is None:
            return []
        scores = matrix.scores()
        order = np.lexsort((-matrix.context.ids, -scores))
        weight = matrix.weights["cross_encoder"]
        pairs = self.pairs if weight >= _LEAST_WEIGHT else 0
        if limit is None:
            rows = order[~says_nothing(matrix)[order]][:_MOST_HITS].tolist()
            # The cross-encoder knows an answer, but no entry of a list or preference that applies.
            is_pointed = not (query.need.is_wide or query.need.is_advice)
            places = range(min(len(rows), pairs, _LEADERS) if is_pointed else 0)
        else:
            rows = order[: max(_KEPT, 2 * limit)].tolist()
            places = uncertain_places(scores[rows].tolist(), limit, pairs)
        if not rows:
            return []
        by_row = _candidates(matrix, rows)
        read = [rows[at] for at in places]
        self._find_spans(query, matrix.context, [by_row[row] for row in read])
        texts = [reranker_input(matrix.context, row, by_row[row].span) for row in read]
        if logits := self._cross_encode(query, texts):
            for row, logit in zip(rows, fill_unread_logits(logits, places, len(rows)), strict=True):
                by_row[row].signals["cross_encoder"] = weight * logit_gain(logit)
        ranked = list(by_row.values())
        with self.indexes.record.read() as db:
            if limit is None:
                ranked = self._worth_showing(
                    db, query, matrix, by_row, dict(zip(read, logits, strict=False))
                )
            ranked = put_current_first(db, query, matrix.context, ranked)
        self._find_spans(query, matrix.context, ranked)
        return sorted(ranked, key=lambda each: (-each.score, -each.id))

    def _worth_showing(
        self,
        db: Connection,
        query: Query,
        matrix: FeatureMatrix,
        by_row: dict[int, Candidate],
        logits: dict[int, float],
    ) -> list[Candidate]:
        rows = sorted(by_row, key=lambda row: -by_row[row].score)
        crowds = [
            [each.id for each in group.members]
            for group in twins.group_twins(matrix.context.items[row] for row in rows)
            if group.is_crowd(query)
        ]
        # A crowd counts once, or it would take the others' share.
        folded = {key for crowd in crowds for key in crowd[1:]}
        scores = {row: by_row[row].score for row in rows if by_row[row].id not in folded}
        kept = keep_relevant(db, query, matrix, scores, logits)
        sizes = {crowd[0]: len(crowd) for crowd in crowds}
        for row in kept:
            if size := sizes.get(by_row[row].id):
                self._stand_for_twins(db, query, matrix.context.items[row], by_row[row], size)
        return [by_row[row] for row in kept]

    def _stand_for_twins(
        self, db: Connection, query: Query, item: ContextItem, candidate: Candidate, seen: int
    ) -> None:
        """Count a candidate's twins, and let the newest stand for them unless it matches less."""
        found = twins.all_twins(db, self.indexes, query, item)
        candidate.twins = max(len(found), seen) - 1
        newest = found[-1].text or ""
        held = find_terms(query.topic, [item.text, newest])[0]
        if not query.period and len(pieces_of(newest)) == 1 and (held[:, 1] >= held[:, 0]).all():
            candidate.id, candidate.span = found[-1].id, [0, len(newest)]

    def _find_spans(
        self, query: Query, context: CandidateContext, candidates: list[Candidate]
    ) -> None:
        """Give a span to those that lack one. It is slow, so it waits until one is needed."""
        items = {item.id: item for item in context.items}
        for each in candidates:
            each.span = each.span or list(best_span(self.indexes, query, items[each.id]))

    def _cross_encode(self, query: Query, texts: list[str]) -> list[float]:
        try:
            return self.reranker.score(query.text, texts) if texts else []
        except ModelError as error:
            log.warning("Recall goes on without the reranker: %s", error)
            return []


def _candidates(matrix: FeatureMatrix, rows: list[int]) -> dict[int, Candidate]:
    """The candidate of each row, with no span yet."""
    names = list(matrix.signals)
    table = np.array([matrix.weights[name] * matrix.signals[name][rows] for name in names])
    found = {}
    for row, values in zip(rows, table.T.round(4).tolist(), strict=True):
        key = matrix.context.items[row].id
        parts = {name: part for name, part in zip(names, values, strict=True) if part}
        found[row] = Candidate(key, matrix.arms.get(key, {}), parts, [])
    return found


def uncertain_places(scores: list[float], hits: int, pairs: int) -> range:
    """The places, among scores that are best first, that are worth the cross-encoder's time."""
    edge = min(hits, len(scores)) - 1
    first = 0
    while first < edge and scores[first] - scores[first + 1] > _SAFE_LEAD:
        first += 1
    stop = sum(score >= scores[edge] - _SAFE_LEAD for score in scores)
    # With too few pairs for all, they go to those on either side of the last place.
    first = max(first, min(edge + 1 - pairs // 2, stop - pairs))
    return range(first, min(stop, first + pairs))


def logit_gain(logit: float) -> float:
    return float(np.logaddexp(0, logit - _NOISE_LOGIT))


def fill_unread_logits(logits: list[float], read: range, count: int) -> list[float]:
    """A logit for every place. Unread leaders get the best that was read, the rest the worst."""
    return [max(logits)] * read.start + logits + [min(logits)] * (count - read.stop)


def best_span(indexes: Indexes, query: Query, item: ContextItem) -> Span:
    """The piece that holds most of the query's terms and is closest to it in meaning."""
    spans = pieces_of(item.text)
    if len(spans) == 1:
        return spans[0]
    held = find_terms(query.topic, [item.text[slice(*span)] for span in spans])[0]
    rarity = 1 / np.sqrt(held.sum(axis=1).clip(1))
    worth = rarity @ held / max(len(query.topic), 1)
    pieces = indexes.semantic.cache.pieces([item.id]).get(item.id)
    if pieces is not None and len(pieces) == len(spans):
        with suppress(ModelError):  # The semantic arm has reported it.
            worth = worth + similarities(pieces, indexes.embedder.embed_query(query.subject))
    if item.role == "user":
        worth[0] += _OPENING_LEAD
    return spans[int(worth.argmax())]


def reranker_input(context: CandidateContext, row: int, span: Sequence[int]) -> str:
    """The piece with its speaker, after the question that it answers."""
    item = context.items[row]
    piece = item.text[slice(*span)]
    if item.speaker and item.speaker not in ROLE_NAMES:
        piece = f"{item.speaker}: {piece}"
    before = context.before(row) if span[0] == 0 else None
    question = before and _LAST_QUESTION.search(before.text[-125:])
    return f"{question[0].strip()} {piece}" if question else piece


def put_current_first(
    db: Connection, query: Query, context: CandidateContext, ranked: list[Candidate]
) -> list[Candidate]:
    """Rank a superseded fact below the one that holds now.

    The old wording often fits the question better, so the successor takes over its score.
    """
    if query.scope.until is not None:
        return ranked
    past = {
        item.id: time
        for item, time in zip(context.items, context.times, strict=True)
        if item.detail and Detail.of(item.detail).past
    }
    by_id = {each.id: each for each in ranked}
    for old in ranked:
        if old.id not in past or _held_when_asked(db, query, old.id, past[old.id]):
            continue
        successors = query.compiled_scope.keep(db, _successors(db, old.id)[-1:])
        sources = derived_from(db, [old.id, *successors])
        # The message that the fact came from is as outdated, unless it was found for more.
        outdated = [old] + [
            by_id[key]
            for key in sources.pop(old.id, [])
            if key in by_id
            and by_id[key].score < old.score + _OUTDATED_PENALTY
            and not any(key in others for others in sources.values())
        ]
        for current, fact in load_items(db, successors).items():
            successor = by_id.setdefault(
                current, Candidate(current, {}, {}, [0, len(fact.text or "")])
            )
            if (shortfall := max(each.score for each in outdated) - successor.score) > 0:
                successor.signals["succeeds"] = successor.signals.get("succeeds", 0) + shortfall
        for each in outdated:
            each.signals["superseded"] = -_OUTDATED_PENALTY
    return list(by_id.values())


def _held_when_asked(db: Connection, query: Query, fact_id: int, since: float) -> bool:
    if query.period is None or since >= query.period[1]:
        return False
    ended = _details(db, fact_id).get("valid_to")
    if ended is None:
        return since >= query.period[0]
    # A period that reaches the change, such as "this year", asks about the successor too.
    return ended.timestamp() >= query.period[1]


def _successors(db: Connection, fact_id: int) -> list[int]:
    line = [fact_id]
    while len(line) <= _MOST_CHANGES and (later := _details(db, line[-1]).get("replaced_by")):
        line.append(int(later))
    return line[1:]


def _details(db: Connection, item_id: int) -> dict[str, Any]:
    return describe(db, load_items(db, [item_id]).values())[item_id].details
