"""Scores the candidates, and the messages around them, by every signal that needs no model."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from . import signals
from .arms import ARMS, Indexes
from .candidate_context import CandidateContext, Column, ids_around
from .fusion import Rankings, ranks_by_item, votes
from .likeness import compare
from .query import Query
from .signals import Signals
from .weights import FITTED

# The fitting data has no strangers' chats, other arms, facts or codes, so these are set by design.
CHOSEN = {"strangers": -3.0, "other_arms": 0.35, "distilled": 1.0, "code": 4.0}
WEIGHTS = FITTED | CHOSEN


@dataclass(frozen=True)
class FeatureMatrix:
    talk: CandidateContext
    signals: Signals
    closeness: Column
    arms: dict[int, dict[str, int]]

    def scores(self, weights: dict[str, float] = WEIGHTS) -> Column:
        return np.sum([weight * self.signals[name] for name, weight in weights.items()], axis=0)


def fill_in(
    indexes: Indexes, query: Query, rankings: Rankings, fused: list[int], zone: tzinfo
) -> FeatureMatrix | None:
    if not fused:
        return None
    with indexes.record.read() as db:
        talk = CandidateContext(db, query.sieve, list({*fused, *ids_around(db, fused)}))
    if not talk.said:
        return None
    arms, likeness = ranks_by_item(rankings), compare(indexes, query, talk.ids.tolist())
    # The built-in arms' reasons are signals already. Any other arm knows something they do not.
    others = [
        votes(rank for arm, rank in arms.get(each.id, {}).items() if arm not in ARMS)
        for each in talk.said
    ]
    found = {
        **signals.word_signals(talk, query),
        **signals.meaning_signals(talk, likeness),
        **signals.speaker_signals(talk, query),
        **signals.time_signals(talk, query, zone),
        **signals.form_signals(talk, query),
        "other_arms": np.array(others),
        "distilled": np.array([each.kind in ("fact", "entity") for each in talk.said]),
    }
    columns = {name: np.asarray(column, float) for name, column in found.items()}
    return FeatureMatrix(talk, columns, likeness.closeness, arms)
