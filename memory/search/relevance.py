"""Says which of the ranked candidates are relevant at all."""

import re

import numpy as np
from sqlalchemy import Connection

from ..entities.lookup import named_in
from ..entities.scanning import find_names
from . import cues
from .arms import ARMS
from .candidate import Candidate
from .candidate_context import Column
from .feature_matrix import FeatureMatrix
from .query import Query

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


def cut(
    db: Connection,
    query: Query,
    sheet: FeatureMatrix,
    ranked: dict[int, Candidate],
    logits: dict[int, float],
) -> list[Candidate]:
    convincing = (
        _is_close(query, sheet)
        | (sheet.signals["words"] >= _RELEVANT_WORDS)
        | _holds_a_name(query, sheet)
        | (sheet.signals["said_in_period"] + sheet.signals["refers_to_period"] > 0)
    )
    vouching = _vouching_arms(db, query, sheet)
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


def _is_close(query: Query, sheet: FeatureMatrix) -> Column:
    if not query.role or cues.ASKS_HOW_TO.search(query.text):
        return sheet.closeness > _RELEVANT_CLOSENESS
    least = np.where(sheet.signals["distilled"], _PERSONAL_FACT_CLOSENESS, _PERSONAL_CLOSENESS)
    return sheet.closeness > least


def _holds_a_name(query: Query, sheet: FeatureMatrix) -> Column:
    """A name says what the question is about, however many of its other words a text lacks."""
    names = "|".join(re.escape(each.name) for each in find_names(query.subject) if each.sure)
    # Case counts: Rust is not the rust on a chain.
    named = re.compile(rf"\b(?:{names})\b")
    return np.array([bool(names and named.search(each.text)) for each in sheet.talk.said])


def _vouching_arms(db: Connection, query: Query, sheet: FeatureMatrix) -> set[str]:
    arms = {arm for ranks in sheet.arms.values() for arm in ranks if arm not in ARMS}
    # With no name to start from, that arm follows any word that a text shares.
    if "entities" in arms and not named_in(db, query.text):
        arms.remove("entities")
    return arms
