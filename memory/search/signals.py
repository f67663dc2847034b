"""The signals that score a candidate with no model. Each is one number an item, with a weight."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import accumulate

import numpy as np

from ...config.errors import ModelError
from ...models.tokens import count_tokens
from ..index.terms import folded, is_unspaced, telling_terms, terms_of_word, word_at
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
from .needs import Classifiers
from .periods import period_asked
from .query import Query
from .weights import WITH_ASSISTANT, WITH_PEOPLE

# The fitting data has no strangers' chats, other arms, facts, codes or repeated questions, so
# these are set by design.
CHOSEN = {
    "strangers": -3.0,
    "other_arms": 0.35,
    "distilled": 1.0,
    "code": 4.0,
    "asked_before": -8.0,
    "bare_question": -3.0,
}

Signals = dict[str, Column]

_WEEK = 7 * 86_400
_READ_CHARS = 600
_USUAL_TOKENS = 35
_UNSEEN_TEXTS = 30
_CODE = re.compile(r"\d{3}|[a-z]\d")
_YEAR = re.compile(r"(19|20)\d\d")

_DISTILLED = ("fact", "entity", "commitment")
_BARE_TOKENS = 14
_PREFIX_LETTERS = 4
_LEADERS = 4
_SAME_QUESTION, _SAME_SUBJECT, _ABOUT_PAST = 0.85, 0.6, 0.85
_WORDS_WORTH = 8


@dataclass(frozen=True)
class Similarity:
    """How close in meaning each item is to the query and to the one before. 0 with no vector."""

    closeness: Column
    """To the query: from 0 for unrelated texts to 1, whatever the embedder."""
    z_score: Column
    """The same among the candidates, in standard deviations, leaving out what they all share."""
    to_previous: Column
    closest: Column
    """The vector of each item's closest piece."""
    distinct: Column
    """The same, leaving out what they all share."""


def measure_similarity(indexes: Indexes, query: Query, ids: list[int]) -> Similarity:
    pieces = indexes.semantic.cache.pieces(ids)
    size = next((each.shape[1] for each in pieces.values()), 0)
    similarity = Similarity(*np.zeros((3, len(ids))), *np.zeros((2, len(ids), size), np.float32))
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
    similarity.closest[rows] = stacked
    # The mean of a few candidates is mostly what they say, so it is pulled towards nothing.
    centre = stacked.sum(axis=0) / (len(stacked) + 3)
    stacked -= centre
    stacked /= np.linalg.norm(stacked, axis=1, keepdims=True).clip(1e-6)
    similarity.distinct[rows] = stacked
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
    weights: dict[str, float]

    def scores(self) -> Column:
        return np.sum([self.weights[name] * each for name, each in self.signals.items()], axis=0)


def weights_for(context: CandidateContext, fused: list[int]) -> dict[str, float]:
    """The weights for talk with an assistant and among people, mixed as the candidates are."""
    is_fused = np.isin(context.ids, fused)
    threads = context.threads[is_fused & context.is_message]
    # Those for an assistant were fitted on messages alone, and rank long texts badly.
    texts = (is_fused & [each.kind in ("document", "episode") for each in context.items]).sum()
    with_assistant = np.isin(threads, context.threads[context.is_reply]).sum()
    share = with_assistant / max(len(threads) + texts, 1)
    mixed = {
        name: float(share * weight + (1 - share) * WITH_PEOPLE.get(name, weight))
        for name, weight in WITH_ASSISTANT.items()
    }
    return mixed | CHOSEN


def build_matrix(
    indexes: Indexes,
    classifiers: Classifiers,
    query: Query,
    rankings: Rankings,
    fused: list[int],
    zone: tzinfo,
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
        "distilled": np.array([each.kind in _DISTILLED for each in context.items]),
    }
    kinds = _kinds_of(classifiers, similarity)
    found |= wish_signals(context, query, similarity, kinds)
    found |= reply_signals(context, query, found)
    found["like_the_leaders"] = _like_the_leaders(context, similarity, found)
    found["asked_before"] = _asked_before(context, query, similarity, kinds)
    is_short = np.array([each.tokens <= _BARE_TOKENS for each in context.items])
    found["bare_question"] = found["is_question"] & context.is_owners & is_short
    found["bare_question"] &= context.shifted(context.is_reply, 1) > 0
    columns = {name: np.asarray(column, float) for name, column in found.items()}
    return FeatureMatrix(context, columns, similarity.closeness, arms, weights_for(context, fused))


def word_signals(context: CandidateContext, query: Query) -> Signals:
    present, same_prefix = find_terms(query.topic, [each.text for each in context.items])
    # Rarity among the candidates: a term that all of them hold cannot tell them apart.
    # Replies are left out of that count, since a long one holds every word on its subject.
    counted = ~context.is_reply
    texts_with = present[:, counted].sum(axis=1)
    rarity = np.log1p((counted.sum() + _UNSEEN_TEXTS - texts_with) / (texts_with + 0.5))
    found = present.any(axis=1)
    of_all, of_found = rarity / (rarity.sum() or 1), rarity / (rarity[found].sum() + 1)
    asks = [any(mark in each.text for mark in cues.QUESTION_MARKS) for each in context.items]
    codes = [bool(_CODE.search(term)) and not _YEAR.fullmatch(term) for term in query.topic]
    in_stretch = context.best_within(present, NEIGHBOURS, NEIGHBOURS)
    return {
        "words": _weighed(of_all, present),
        # To an embedder, order 4417 and order 4418 mean the same.
        "code": np.array(codes, bool) @ present,
        "kindred_words": _weighed(of_all, same_prefix & ~present),
        "question_answered": context.shifted(_weighed(of_found, present) * asks, -1),
        "words_in_exchange": _weighed(of_found, context.best_within(present, 2, 0)),
        "words_in_stretch": _weighed(of_found, in_stretch),
    }


def _weighed(weights: Column, table: Column) -> Column:
    """The weighted sum of the rows. `@` would wake BLAS's threads, which then spin."""
    return np.einsum("i,ij->j", weights, table)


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


def _kinds_of(classifiers: Classifiers, similarity: Similarity) -> Signals:
    """For each kind of sentence or question, its probability for each item; 0 with no vector."""
    kinds = defaultdict[str, Column](lambda: np.zeros(len(similarity.closest)))
    if (embedded := similarity.closest.any(axis=1)).any():
        with suppress(ModelError):  # The semantic arm has reported it.
            for classifier in (classifiers.sentences, classifiers.questions):
                for kind, chances in classifier.classify_vectors(similarity.closest).items():
                    kinds[kind] = chances * embedded
    return kinds


def wish_signals(
    context: CandidateContext, query: Query, similarity: Similarity, kinds: Signals
) -> Signals:
    """Signals of the owner's preferences, limits and instructions, which should shape advice."""
    owners = context.is_owners | np.array([each.kind == "fact" for each in context.items])
    preference, instruction = kinds["preference"] * owners, kinds["instruction"] * owners
    return {
        "preference_for_advice": preference * query.need.shaped,
        "preference_on_subject": preference * query.need.shaped * similarity.closeness,
        "instruction_for_advice": instruction * query.need.shaped,
        "instruction_on_subject": instruction * similarity.closeness,
        "pleasantry": kinds["pleasantry"] * (context.is_owners | context.is_reply),
    }


def reply_signals(context: CandidateContext, query: Query, found: Signals) -> Signals:
    """Signals of the assistant's replies, and of what they show about the owner's messages."""
    asked = {"assistant": 1.0, "user": query.need.reply**2}.get(query.role or "", query.need.reply)
    reply, words, meaning = context.is_reply, found["words"], found["meaning"]
    tokens = np.array([each.tokens for each in context.items])
    long = np.log(tokens.clip(2 * _USUAL_TOKENS, 30 * _USUAL_TOKENS) / (2 * _USUAL_TOKENS))
    return {
        "reply": reply,
        "reply_asked_for": reply * asked,
        "reply_for_list": reply * query.need.wide,
        "reply_for_advice": reply * query.need.shaped,
        "reply_to_match": reply * context.shifted(meaning, -1),
        "words_in_long_reply": reply * long * words,
        "meaning_in_its_reply": context.shifted(reply * meaning, 1),
    }


def _like_the_leaders(context: CandidateContext, similarity: Similarity, found: Signals) -> Column:
    """Closeness to the best plain matches, which say in the owner's words what the subject is."""
    plain = np.where(context.is_reply, -np.inf, found["meaning"] + _WORDS_WORTH * found["words"])
    leaders = similarity.distinct[np.argsort(-plain)[:_LEADERS]].mean(axis=0)
    return similarities(similarity.distinct, leaders)


def _asked_before(
    context: CandidateContext, query: Query, similarity: Similarity, kinds: Signals
) -> Column:
    """Which items are the owner's earlier askings of this question, or the answers to them."""
    # A question about the past tells nothing new, so it need only be on the same subject.
    about_past = kinds["pointed"] + kinds["wide"] + kinds["reply"] > _ABOUT_PAST
    least = np.where(about_past, _SAME_SUBJECT, _SAME_QUESTION)
    asked = context.is_owners & (similarity.closeness > least)
    for row in np.flatnonzero(asked):
        item = context.items[row]
        asks = any(mark in item.text for mark in cues.QUESTION_MARKS) or kinds["request"][row] > 0.5
        # One that says more than the question does may hold the answer.
        adds = set(telling_terms(item.text)).difference(query.terms)
        is_longer = len(adds) > 1 and item.tokens > count_tokens(query.text) * 3 // 2
        asked[row] = asks and not is_longer and not any(map(_CODE.search, adds))
    # The answer to a question that is only alike may be just what is wanted.
    same = asked & (similarity.closeness > _SAME_QUESTION)
    return asked | ((context.shifted(same, -1) > 0) & context.is_reply)


def _has_cue(context: CandidateContext, cue: re.Pattern[str], asked_for: bool) -> Column:
    if not asked_for:
        return np.zeros(len(context.items), bool)
    return np.array([bool(cue.search(each.text, 0, _READ_CHARS)) for each in context.items])


def find_terms(terms: Sequence[str], texts: Sequence[str]) -> tuple[Column, Column]:
    """For each term and text: whether it is there, and whether a word that starts alike is."""
    if not terms:
        return np.zeros((0, len(texts)), bool), np.zeros((0, len(texts)), bool)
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
