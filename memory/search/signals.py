"""What speaks for a candidate. A signal is one number an item, and has a weight."""

import re
from datetime import datetime, tzinfo

import numpy as np

from . import cues
from .arms import TELLING_DELAY
from .candidate_context import REACH, CandidateContext, Column
from .likeness import Likeness
from .matching import find_terms
from .periods import period_asked
from .query import Query

Signals = dict[str, Column]

_WEEK = 7 * 86_400
_READ_CHARS = 600
_USUAL_TOKENS = 35
_UNSEEN_TEXTS = 30
_CODE = re.compile(r"\d{3}|[a-z]\d")
_YEAR = re.compile(r"(19|20)\d\d")


def word_signals(talk: CandidateContext, query: Query) -> Signals:
    held, akin = find_terms(query.topic, [each.text for each in talk.said])
    # Rarity among the candidates: a term that all of them hold cannot tell them apart.
    texts_with = held.sum(axis=1)
    rarity = np.log1p((len(talk.said) + _UNSEEN_TEXTS - texts_with) / (texts_with + 0.5))
    of_all, of_found = rarity / (rarity.sum() or 1), rarity / (rarity[texts_with > 0].sum() + 1)
    asks = [any(mark in each.text for mark in cues.QUESTION_MARKS) for each in talk.said]
    codes = [bool(_CODE.search(term)) and not _YEAR.fullmatch(term) for term in query.topic]
    return {
        "words": of_all @ held,
        # To an embedder, order 4417 and order 4418 mean the same.
        "code": np.array(codes, bool) @ held,
        "kindred_words": of_all @ (akin & ~held),
        "question_answered": talk.shifted(of_found @ held * asks, -1),
        "words_in_exchange": of_found @ talk.best_within(held, 2, 0),
        "words_in_stretch": of_found @ talk.best_within(held, REACH, REACH),
    }


def meaning_signals(talk: CandidateContext, likeness: Likeness) -> Signals:
    meaning = likeness.standing
    return {
        "meaning": meaning,
        # A fact or a document has no neighbours to vouch for it, and must not lose by that.
        "meaning_before": np.where(talk.is_message, talk.shifted(meaning, -1), meaning),
        "meaning_in_exchange": talk.best_within(meaning, 2, 2),
        "meaning_in_stretch": talk.best_within(meaning, REACH, REACH),
        "echo": likeness.to_previous * talk.shifted(talk.is_message, -1),
    }


def speaker_signals(talk: CandidateContext, query: Query) -> Signals:
    speakers = [each.speaker for each in talk.said]
    by_named = np.array([speaker in query.speakers for speaker in speakers])
    by_first = np.array([speaker in query.speakers[:1] for speaker in speakers])
    in_their_talk = np.isin(talk.threads, talk.threads[by_named]) & talk.is_message
    mentions = find_terms(query.names, [each.text for each in talk.said])[0].any(axis=0)
    # In their own chats a name is mostly a form of address; anywhere else it says who is meant.
    about = mentions & ~in_their_talk
    # What is derived, or read from a document, has no speaker and may be about the owner.
    by_role = np.array([(each.role or "user") == query.role for each in talk.said])
    concerned = in_their_talk | by_role | (talk.best_within(about, REACH, REACH) > 0)
    return {
        "speaker": by_named | about | by_role,
        "first_named": (by_first | about) & (len(query.names) > 1),
        "strangers": ~concerned & bool(query.speakers),
    }


def time_signals(talk: CandidateContext, query: Query, zone: tzinfo) -> Signals:
    asks_when = bool(query.period or cues.ASKS_WHEN.search(query.text))
    tells_time = _holds(talk, cues.TELLS_TIME, asks_when)
    during, near, refers = np.zeros((3, len(talk.said)))
    if query.period:
        start, end = query.period
        during = (start <= talk.times) & (talk.times < end + TELLING_DELAY.total_seconds())
        # More is told after a day than before it.
        near = np.exp(-np.maximum(2 * (start - talk.times), talk.times - end).clip(0) / _WEEK)
        for row in np.flatnonzero(tells_time):
            said = datetime.fromtimestamp(talk.times[row], zone)
            if told := period_asked(talk.said[row].text[:_READ_CHARS], said):
                refers[row] = told[0].timestamp() < end and start < told[1].timestamp()
    return {
        "said_in_period": during,
        "said_near_period": near,
        "refers_to_period": refers,
        "tells_when": tells_time | (asks_when & ~talk.is_message),
    }


def form_signals(talk: CandidateContext, query: Query) -> Signals:
    """How much an item tells, whatever it is about. A derived item is all substance."""
    tokens = np.array([each.tokens for each in talk.said])
    asks_detail = bool(cues.ASKS_DETAIL.search(query.text))
    return {
        "length": np.log(tokens.clip(1, 2 * _USUAL_TOKENS) / _USUAL_TOKENS) * talk.is_message,
        "is_question": np.array([each.text.endswith(cues.QUESTION_MARKS) for each in talk.said]),
        "tells_detail": _holds(talk, cues.TELLS_DETAIL, asks_detail)
        | (asks_detail & ~talk.is_message),
    }


def _holds(talk: CandidateContext, cue: re.Pattern[str], asked_for: bool) -> Column:
    if not asked_for:
        return np.zeros(len(talk.said), bool)
    return np.array([bool(cue.search(each.text, 0, _READ_CHARS)) for each in talk.said])
