"""The signals that score a candidate with no model. Each is one number an item, with a weight."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import accumulate

import numpy as np

from ...config.errors import ModelError
from ..index.terms import folded, is_unspaced, terms_of_word, word_at
from ..index.vectors import similarities
from . import cues
from .arms import ARMS_WITH_SIGNALS, TELLING_DELAY, Indexes
from .candidates import (
    NEIGHBOURS,
    CandidateContext,
    Column,
    Rankings,
    ids_around,
    ranks_by_item,
    votes,
)
from .periods import period_asked
from .query import Query
from .weights import FITTED

# The fitting data has no strangers' chats, other arms, facts or codes, so these are set by design.
CHOSEN = {"strangers": -3.0, "other_arms": 0.35, "distilled": 1.0, "code": 4.0}
WEIGHTS = FITTED | CHOSEN

Signals = dict[str, Column]

_WEEK = 7 * 86_400
_READ_CHARS = 600
_USUAL_TOKENS = 35
_UNSEEN_TEXTS = 30
_CODE = re.compile(r"\d{3}|[a-z]\d")
_YEAR = re.compile(r"(19|20)\d\d")

_PREFIX_LETTERS = 4


@dataclass(frozen=True)
class Similarity:
    """How close in meaning each item is to the query and to the one before. 0 with no vector."""

    closeness: Column
    """To the query: from 0 for unrelated texts to 1, whatever the embedder."""
    z_score: Column
    """The same among the candidates, in standard deviations, leaving out what they all share."""
    to_previous: Column


def measure_similarity(indexes: Indexes, query: Query, ids: list[int]) -> Similarity:
    similarity = Similarity(*np.zeros((3, len(ids))))
    pieces = indexes.semantic.cache.pieces(ids)
    if not pieces:
        return similarity
    try:
        vector, floor = indexes.embedder.embed_query(query.subject), indexes.embedder.floor
    except ModelError:  # The semantic arm has reported it.
        return similarity
    closest = [
        each[similarities(each, vector).argmax() if len(each) > 1 else 0]
        for each in pieces.values()
    ]
    stacked, rows = np.stack(closest), np.isin(ids, list(pieces))
    similarity.closeness[rows] = (similarities(stacked, vector) - floor) / (1 - floor)
    # The mean of a few candidates is mostly what they say, so it is pulled towards nothing.
    centre = stacked.sum(axis=0) / (len(stacked) + 3)
    stacked -= centre
    stacked /= np.linalg.norm(stacked, axis=1, keepdims=True).clip(1e-6)
    distinct = similarities(stacked, vector - centre)
    similarity.z_score[rows] = (distinct - distinct.mean()) / max(distinct.std(), 0.02)
    similarity.to_previous[rows] = np.r_[0, (stacked[1:] * stacked[:-1]).sum(axis=1)]
    return similarity


@dataclass(frozen=True)
class FeatureMatrix:
    """Every signal's value for each candidate and the messages around it."""

    context: CandidateContext
    signals: Signals
    closeness: Column
    arms: dict[int, dict[str, int]]

    def scores(self) -> Column:
        return np.sum([weight * self.signals[name] for name, weight in WEIGHTS.items()], axis=0)


def build_matrix(
    indexes: Indexes, query: Query, rankings: Rankings, fused: list[int], zone: tzinfo
) -> FeatureMatrix | None:
    if not fused:
        return None
    with indexes.record.read() as db:
        context = CandidateContext(db, query.compiled_scope, list({*fused, *ids_around(db, fused)}))
    if not context.items:
        return None
    arms = ranks_by_item(rankings)
    similarity = measure_similarity(indexes, query, context.ids.tolist())
    others = [
        votes(rank for arm, rank in arms.get(each.id, {}).items() if arm not in ARMS_WITH_SIGNALS)
        for each in context.items
    ]
    found = {
        **word_signals(context, query),
        **meaning_signals(context, similarity),
        **speaker_signals(context, query),
        **time_signals(context, query, zone),
        **form_signals(context, query),
        "other_arms": np.array(others),
        "distilled": np.array([each.kind in ("fact", "entity") for each in context.items]),
    }
    columns = {name: np.asarray(column, float) for name, column in found.items()}
    return FeatureMatrix(context, columns, similarity.closeness, arms)


def word_signals(context: CandidateContext, query: Query) -> Signals:
    present, same_prefix = find_terms(query.topic, [each.text for each in context.items])
    # Rarity among the candidates: a term that all of them hold cannot tell them apart.
    texts_with = present.sum(axis=1)
    rarity = np.log1p((len(context.items) + _UNSEEN_TEXTS - texts_with) / (texts_with + 0.5))
    of_all, of_found = rarity / (rarity.sum() or 1), rarity / (rarity[texts_with > 0].sum() + 1)
    asks = [any(mark in each.text for mark in cues.QUESTION_MARKS) for each in context.items]
    codes = [bool(_CODE.search(term)) and not _YEAR.fullmatch(term) for term in query.topic]
    return {
        "words": of_all @ present,
        # To an embedder, order 4417 and order 4418 mean the same.
        "code": np.array(codes, bool) @ present,
        "kindred_words": of_all @ (same_prefix & ~present),
        "question_answered": context.shifted(of_found @ present * asks, -1),
        "words_in_exchange": of_found @ context.best_within(present, 2, 0),
        "words_in_stretch": of_found @ context.best_within(present, NEIGHBOURS, NEIGHBOURS),
    }


def meaning_signals(context: CandidateContext, similarity: Similarity) -> Signals:
    meaning = similarity.z_score
    return {
        "meaning": meaning,
        # A fact or a document has no neighbours to vouch for it, and must not lose by that.
        "meaning_before": np.where(context.is_message, context.shifted(meaning, -1), meaning),
        "meaning_in_exchange": context.best_within(meaning, 2, 2),
        "meaning_in_stretch": context.best_within(meaning, NEIGHBOURS, NEIGHBOURS),
        "echo": similarity.to_previous * context.shifted(context.is_message, -1),
    }


def speaker_signals(context: CandidateContext, query: Query) -> Signals:
    speakers = [each.speaker for each in context.items]
    by_named = np.array([speaker in query.speakers for speaker in speakers])
    by_first = np.array([speaker in query.speakers[:1] for speaker in speakers])
    in_their_talk = np.isin(context.threads, context.threads[by_named]) & context.is_message
    mentions = find_terms(query.names, [each.text for each in context.items])[0].any(axis=0)
    # In their own chats a name is mostly a form of address; anywhere else it says who is meant.
    about = mentions & ~in_their_talk
    # What is derived, or read from a document, has no speaker and may be about the owner.
    by_role = np.array([(each.role or "user") == query.role for each in context.items])
    concerned = in_their_talk | by_role | (context.best_within(about, NEIGHBOURS, NEIGHBOURS) > 0)
    return {
        "speaker": by_named | about | by_role,
        "first_named": (by_first | about) & (len(query.names) > 1),
        "strangers": ~concerned & bool(query.speakers),
    }


def time_signals(context: CandidateContext, query: Query, zone: tzinfo) -> Signals:
    asks_when = bool(query.period or cues.ASKS_WHEN.search(query.text))
    tells_time = _has_cue(context, cues.TELLS_TIME, asks_when)
    during, near, refers = np.zeros((3, len(context.items)))
    if query.period:
        start, end = query.period
        during = (start <= context.times) & (context.times < end + TELLING_DELAY.total_seconds())
        # More is told after a day than before it.
        near = np.exp(-np.maximum(2 * (start - context.times), context.times - end).clip(0) / _WEEK)
        for row in np.flatnonzero(tells_time):
            said = datetime.fromtimestamp(context.times[row], zone)
            if told := period_asked(context.items[row].text[:_READ_CHARS], said):
                refers[row] = told[0].timestamp() < end and start < told[1].timestamp()
    return {
        "said_in_period": during,
        "said_near_period": near,
        "refers_to_period": refers,
        "tells_when": tells_time | (asks_when & ~context.is_message),
    }


def form_signals(context: CandidateContext, query: Query) -> Signals:
    """Signals of how much an item tells, whatever it is about. A derived item is all substance."""
    tokens = np.array([each.tokens for each in context.items])
    asks_detail = bool(cues.ASKS_DETAIL.search(query.text))
    return {
        "length": np.log(tokens.clip(1, 2 * _USUAL_TOKENS) / _USUAL_TOKENS) * context.is_message,
        "is_question": np.array(
            [each.text.endswith(cues.QUESTION_MARKS) for each in context.items]
        ),
        "tells_detail": _has_cue(context, cues.TELLS_DETAIL, asks_detail)
        | (asks_detail & ~context.is_message),
    }


def _has_cue(context: CandidateContext, cue: re.Pattern[str], asked_for: bool) -> Column:
    if not asked_for:
        return np.zeros(len(context.items), bool)
    return np.array([bool(cue.search(each.text, 0, _READ_CHARS)) for each in context.items])


def find_terms(terms: Sequence[str], texts: Sequence[str]) -> tuple[Column, Column]:
    """For each term and text: whether it is there, and whether a word that starts alike is."""
    normalized = [folded(text) for text in texts]
    whole, ends = "\n".join(normalized), list(accumulate(len(text) + 1 for text in normalized))
    present, same_prefix = np.zeros((2, len(terms), len(texts)), bool)
    for row, term in enumerate(terms):
        # A stem's last e or i is often not in the word: hike in "hiking", tri in "try".
        root = term[:-1] if len(term) > 1 and term[-1] in "ei" else term
        start = root[:_PREFIX_LETTERS]
        unspaced, at = is_unspaced(term), -1
        while (at := whole.find(start, at + 1)) >= 0:
            word = "" if unspaced else word_at(whole, at)
            if unspaced or (word and term in terms_of_word(word)):
                text = bisect_right(ends, at)
                present[row, text], at = True, ends[text] - 1
            elif word and len(start) == _PREFIX_LETTERS:
                same_prefix[row, bisect_right(ends, at)] = True
    return present, same_prefix
