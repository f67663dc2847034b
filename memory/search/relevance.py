"""Which of the ranked candidates are worth their room in the prompt."""

import re

import numpy as np
from sqlalchemy import Connection

from ...record.turns import NEEDS_APPROVAL
from ..entities.scanning import find_names, named_in
from . import cues
from .arms import ARMS_WITH_SIGNALS
from .candidates import Column
from .needs import Need
from .query import Query
from .signals import FeatureMatrix, find_terms
from .weights import HOLDS_ANSWER

EXCERPT_TOKENS = 150
"""The usual room for a long text."""
# A hit also costs its date and speaker, and some of the model's attention.
_OVERHEAD_TOKENS = 40

# The least share of the expected evidence that 100 tokens must bring, for each kind of question.
_PRICES = Need(pointed=0.004, wide=0.0014, advice=0.004, reply=0.003, general=0.006, remark=0.02)

# With none of these, a candidate is only the least bad of an irrelevant lot.
_RELEVANT_LOGIT = -1.0
_RELEVANT_CLOSENESS = 0.35
_RELEVANT_WORDS, _SURE_WORDS = 0.4, 0.75
_VOUCHED_RANK = 3
_RARE_LETTERS, _RARE_TEXTS, _LEADS_TO_REPLIES = 5, 2, 2
_ASKS_APPROVAL = NEEDS_APPROVAL.partition("{")[0]
_PLEASANTRY, _PLEASANTRY_TOKENS = 0.6, 30
# Only memory can answer a personal question, so there a miss costs more than padding does.
_PERSONAL, _PERSONAL_CLOSENESS = 0.8, 0.25
# A fact is short, and names the thing ("a Skoda") where the question names its kind ("car").
_PERSONAL_FACT_CLOSENESS = 0.1
# So does an entry of a list.
_LISTED_CLOSENESS = 0.15
_WISH, _MAY_BE_ADVICE = 0.3, 0.2
# Advice that goes against a known wish is worse than advice that lacks a detail.
_WISH_DISCOUNT = 0.4
# One with this share may be the answer in other words: "started at Helio" to "where do I work?".
_LIKELY_SHARE = 0.01

# Where memory seems to hold no answer, a rare word must be this much of the question.
_LEAD_WORDS = 0.3
_LISTED_ANSWERS, _LISTED_LEAD, _LONGEST_LEAD = 8, 2.0, 5.0
_LEADERS = 8


def says_nothing(matrix: FeatureMatrix) -> Column:
    """Which items get no room: earlier askings with their answers, and replies like "Noted"."""
    is_brief = [
        each.tokens <= _PLEASANTRY_TOKENS and not cues.TELLS_DETAIL.search(each.text)
        for each in matrix.context.items
    ]
    polite = matrix.context.is_reply & is_brief & (matrix.signals["pleasantry"] > _PLEASANTRY)
    waits = [each.text.startswith(_ASKS_APPROVAL) for each in matrix.context.items]
    return polite | (matrix.context.is_reply & waits) | (matrix.signals["asked_before"] > 0)


def keep_relevant(
    db: Connection,
    query: Query,
    matrix: FeatureMatrix,
    scores: dict[int, float],
    logits: dict[int, float],
) -> list[int]:
    """The rows that are relevant at all, and likely enough for their size.

    Both dicts are keyed by row, and `scores` is best first.
    """
    rows = np.array(list(scores), int)
    shares = _shares(np.array(list(scores.values())), query.need)
    sure, close = _is_sure(db, query, matrix, logits), _is_close(query, matrix)
    has_answer = bool(sure[rows].any()) or _may_hold_answer(query, matrix, rows)
    if has_answer:
        convincing = sure | close | (matrix.signals["words"] >= _RELEVANT_WORDS)
        convincing &= matrix.signals["asked_before"] == 0
        # An answer often shares nothing with the question but its neighbours.
        relevant = (matrix.context.best_within(convincing, 2, 1) > 0)[rows]
        if relevant.any():
            relevant |= shares >= _LIKELY_SHARE
    else:
        relevant = (close & (matrix.signals["distilled"] > 0))[rows]
    wishes = _bears_on_request(query, matrix, has_answer)[rows]
    sizes = np.array([min(matrix.context.items[row].tokens, EXCERPT_TOKENS) for row in rows])
    # These are shown whatever else is: a rare word is the best lead that a question can give.
    leads = _rare_word_leads(query, matrix, rows)[rows]
    if not has_answer:
        leads &= matrix.signals["words"][rows] >= _LEAD_WORDS
    prices = _price(query.need) * np.where(wishes, _WISH_DISCOUNT, 1)
    return rows[
        leads | ((relevant | wishes) & (shares >= prices * (sizes + _OVERHEAD_TOKENS) / 100))
    ].tolist()


def _rare_word_leads(query: Query, matrix: FeatureMatrix, rows: Column) -> Column:
    """Leaders that hold a rare word of the question; and their replies, if those are asked for."""
    context, leading = matrix.context, np.zeros(len(matrix.context.items), bool)
    leading[rows[:_LEADERS]] = True
    if _is_personal(query):
        terms = [term for term in query.topic if len(term) >= _RARE_LETTERS]
        held = find_terms(terms, [each.text for each in context.items])[0]
        leads = leading & held[held.sum(axis=1) <= _RARE_TEXTS].any(axis=0)
    else:
        leads = np.zeros_like(leading)
    if query.role == "assistant":
        best = [row for row in rows if context.is_owners[row]][:_LEADS_TO_REPLIES]
        matching = leads.copy()
        matching[best] |= matrix.signals["words"][best] > 0
        leads |= context.is_reply & (context.shifted(matching, -1) > 0)
    return leads


def _shares(scores: Column, need: Need) -> Column:
    """Each candidate's expected share of the evidence, which is what the weights are fitted to."""
    # However well a few match, they are not a whole list, and one match may since have changed.
    answers = _LISTED_ANSWERS if need.is_wide else 2
    highest = scores[:answers][-1] + (_LISTED_LEAD if need.is_wide else _LONGEST_LEAD)
    odds = np.exp(scores.clip(max=highest) - highest)
    return odds / odds.sum()


def _may_hold_answer(query: Query, matrix: FeatureMatrix, rows: Column) -> bool:
    """False if even the best candidates are only on a neighbouring subject."""
    signs = signs_of_answer(query, matrix, rows)
    return signs is None or sum(HOLDS_ANSWER[name] * sign for name, sign in signs.items()) > 0


def signs_of_answer(query: Query, matrix: FeatureMatrix, rows: Column) -> dict[str, float] | None:
    """What tells whether the best of `rows` answer the question. None if it is not asked."""
    closeness = matrix.closeness[rows[:_LEADERS]]
    lacks_vectors = not closeness.all()
    if query.insists or query.need.is_advice or query.role == "assistant" or lacks_vectors:
        return None
    return {
        "closeness": float(closeness.max()),
        "general": query.need.general,
        "wide": query.need.wide,
        "constant": 1.0,
    }


def _price(need: Need) -> float:
    prices = vars(_PRICES)
    return float(np.exp(sum(chance * np.log(prices[kind]) for kind, chance in vars(need).items())))


def _is_sure(
    db: Connection, query: Query, matrix: FeatureMatrix, logits: dict[int, float]
) -> Column:
    """Which items are on the question's subject, however far from it in meaning."""
    vouching = _vouching_arms(db, query, matrix)
    vouched = [
        any(rank <= _VOUCHED_RANK for arm, rank in ranks.items() if arm in vouching)
        for ranks in (matrix.arms.get(each.id, {}) for each in matrix.context.items)
    ]
    sure = (
        (matrix.signals["words"] >= _SURE_WORDS)
        | (matrix.signals["code"] > 0)
        | _holds_a_name(query, matrix)
        | (matrix.signals["said_in_period"] + matrix.signals["refers_to_period"] > 0)
        | np.array(vouched)
    )
    sure[[row for row, logit in logits.items() if logit > _RELEVANT_LOGIT]] = True
    return sure


def _bears_on_request(query: Query, matrix: FeatureMatrix, has_answer: bool) -> Column:
    wished = matrix.signals["preference_for_advice"] + matrix.signals["instruction_for_advice"]
    # To an embedder, "no subtitles" and "a film for tonight" are unrelated, so the price decides.
    may_be_advice = query.need.advice > _MAY_BE_ADVICE and has_answer
    on_subject = (matrix.closeness > _PERSONAL_CLOSENESS) | may_be_advice
    return (wished > _WISH) & on_subject


def _is_personal(query: Query) -> bool:
    """Whether only memory can answer it. The cues know few languages, and the classifier all."""
    if query.role:
        return not cues.ASKS_HOW_TO.search(query.text)
    return query.need.pointed + query.need.wide + query.need.reply > _PERSONAL


def _is_close(query: Query, matrix: FeatureMatrix) -> Column:
    if not _is_personal(query):
        return matrix.closeness > _RELEVANT_CLOSENESS
    usual = _LISTED_CLOSENESS if query.need.is_wide else _PERSONAL_CLOSENESS
    return matrix.closeness > np.where(matrix.signals["distilled"], _PERSONAL_FACT_CLOSENESS, usual)


def _holds_a_name(query: Query, matrix: FeatureMatrix) -> Column:
    """Which items hold a name from the question, which counts whatever words they lack."""
    names = "|".join(re.escape(each.name) for each in find_names(query.subject) if each.sure)
    # Case counts: Rust is not the rust on a chain.
    named = re.compile(rf"\b(?:{names})\b")
    return np.array([bool(names and named.search(each.text)) for each in matrix.context.items])


def _vouching_arms(db: Connection, query: Query, matrix: FeatureMatrix) -> set[str]:
    arms = {arm for ranks in matrix.arms.values() for arm in ranks if arm not in ARMS_WITH_SIGNALS}
    # With no name to start from, that arm follows any word that a text shares.
    if "entities" in arms and (query.need.general > _PERSONAL or not named_in(db, query.text)):
        arms.remove("entities")
    return arms
