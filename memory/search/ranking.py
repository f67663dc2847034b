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
from ..entities.scanning import find_names, named_in
from ..index.vectors import ROLE_NAMES, Span, pieces_of, similarities
from . import cues
from .arms import ARMS_WITH_SIGNALS, Indexes
from .candidates import Candidate, CandidateContext, Column, ContextItem, Rankings
from .hits import describe
from .query import Query
from .signals import WEIGHTS, FeatureMatrix, build_matrix, find_terms
from .weights import CROSS_ENCODER

log = logging.getLogger(__name__)

_KEPT = 30
# The cross-encoder seldom overturns a lead of this size.
_SAFE_LEAD = 1.0
# Below this logit the cross-encoder's differences are mostly noise.
_NOISE_LOGIT = -5.0

_LAST_QUESTION = re.compile(r"[^.!?。！？\n]{1,120}[?？؟]\s*$")

USUAL_HITS = 10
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

_OUTDATED_PENALTY = 2.0
_MOST_CHANGES = 50


@dataclass(frozen=True)
class Ranker:
    """Scores candidates by their signals, then has the cross-encoder read the close ones."""

    indexes: Indexes
    zone: tzinfo
    reranker: Reranker
    pairs: int
    """The most candidates that the cross-encoder may read."""

    def rank(
        self, query: Query, rankings: Rankings, fused: list[int], limit: int | None
    ) -> list[Candidate]:
        """The candidates, best first. With no limit, only the relevant ones."""
        matrix = build_matrix(self.indexes, query, rankings, fused, self.zone)
        if matrix is None:
            return []
        scores = matrix.scores()
        rows = np.lexsort((-matrix.context.ids, -scores))[: max(_KEPT, 2 * (limit or 0))].tolist()
        ranked = [self._candidate(query, matrix, row) for row in rows]
        uncertain = uncertain_places(
            [each.score for each in ranked], limit or USUAL_HITS, self.pairs
        )
        texts = [reranker_input(matrix.context, rows[at], ranked[at].span) for at in uncertain]
        logits = self._cross_encode(query, texts)
        if logits:
            for each, logit in zip(
                ranked, fill_unread_logits(logits, uncertain, len(ranked)), strict=True
            ):
                each.signals["cross_encoder"] = CROSS_ENCODER * logit_gain(logit)
        with self.indexes.record.read() as db:
            if limit is None:
                read = dict(zip((rows[at] for at in uncertain), logits, strict=False))
                by_row = dict(zip(rows, ranked, strict=True))
                ranked = keep_relevant(db, query, matrix, by_row, read)
            ranked = put_current_first(db, query, matrix.context, ranked)
        return sorted(ranked, key=lambda each: (-each.score, -each.id))

    def _candidate(self, query: Query, matrix: FeatureMatrix, row: int) -> Candidate:
        item = matrix.context.items[row]
        parts = {
            name: weight * float(matrix.signals[name][row]) for name, weight in WEIGHTS.items()
        }
        return Candidate(
            item.id,
            matrix.arms.get(item.id, {}),
            {name: part for name, part in parts.items() if part},
            list(best_span(self.indexes, query, item)),
        )

    def _cross_encode(self, query: Query, texts: list[str]) -> list[float]:
        try:
            return self.reranker.score(query.text, texts) if texts else []
        except ModelError as error:
            log.warning("Recall goes on without the reranker: %s", error)
            return []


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


def keep_relevant(
    db: Connection,
    query: Query,
    matrix: FeatureMatrix,
    ranked: dict[int, Candidate],
    logits: dict[int, float],
) -> list[Candidate]:
    """The ranked candidates that are relevant at all. Both dicts are keyed by row."""
    convincing = (
        _is_close(query, matrix)
        | (matrix.signals["words"] >= _RELEVANT_WORDS)
        | _holds_a_name(query, matrix)
        | (matrix.signals["said_in_period"] + matrix.signals["refers_to_period"] > 0)
    )
    vouching = _vouching_arms(db, query, matrix)
    for row, each in ranked.items():
        vouched = any(rank <= _VOUCHED_RANK for arm, rank in each.arms.items() if arm in vouching)
        convincing[row] |= vouched or logits.get(row, -np.inf) > _RELEVANT_LOGIT
    # An answer often shares nothing with the question but its neighbours.
    relevant = matrix.context.best_within(convincing, 2, 1) > 0
    by_score = sorted(ranked, key=lambda row: -ranked[row].score)
    behind = {row: ranked[by_score[0]].score - ranked[row].score for row in by_score}
    kept = {row for row in by_score if relevant[row] and behind[row] <= _FAR_BEHIND}
    if kept:
        kept.update(row for row in by_score[:USUAL_HITS] if behind[row] <= _CLOSE_BEHIND)
    return [each for row, each in ranked.items() if row in kept]


def _is_close(query: Query, matrix: FeatureMatrix) -> Column:
    if not query.role or cues.ASKS_HOW_TO.search(query.text):
        return matrix.closeness > _RELEVANT_CLOSENESS
    least = np.where(matrix.signals["distilled"], _PERSONAL_FACT_CLOSENESS, _PERSONAL_CLOSENESS)
    return matrix.closeness > least


def _holds_a_name(query: Query, matrix: FeatureMatrix) -> Column:
    """Which items hold a name from the question, which counts whatever words they lack."""
    names = "|".join(re.escape(each.name) for each in find_names(query.subject) if each.sure)
    # Case counts: Rust is not the rust on a chain.
    named = re.compile(rf"\b(?:{names})\b")
    return np.array([bool(names and named.search(each.text)) for each in matrix.context.items])


def _vouching_arms(db: Connection, query: Query, matrix: FeatureMatrix) -> set[str]:
    arms = {arm for ranks in matrix.arms.values() for arm in ranks if arm not in ARMS_WITH_SIGNALS}
    # With no name to start from, that arm follows any word that a text shares.
    if "entities" in arms and not named_in(db, query.text):
        arms.remove("entities")
    return arms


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
