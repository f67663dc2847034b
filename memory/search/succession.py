"""Ranks a superseded fact below the one that holds now."""

from typing import Any

from sqlalchemy import Connection

from ...record.details import Detail
from ...record.items import derived_from, load_items
from .candidate import Candidate
from .candidate_context import CandidateContext
from .layers import describe
from .query import Query

_SETBACK = 2.0
_MOST_CHANGES = 50


def put_current_first(
    db: Connection, query: Query, talk: CandidateContext, ranked: list[Candidate]
) -> list[Candidate]:
    """The old wording often fits the question better, so the successor takes over its score."""
    if query.scope.until is not None:
        return ranked
    past = {
        said.id: time
        for said, time in zip(talk.said, talk.times, strict=True)
        if said.detail and Detail.of(said.detail).past
    }
    by_id = {each.id: each for each in ranked}
    for old in ranked:
        if old.id not in past or _held_when_asked(db, query, old.id, past[old.id]):
            continue
        successors = query.sieve.keep(db, _successors(db, old.id)[-1:])
        sources = derived_from(db, [old.id, *successors])
        # The message that the fact came from is as outdated, unless it was found for more.
        outdated = [old] + [
            by_id[key]
            for key in sources.pop(old.id, [])
            if key in by_id
            and by_id[key].score < old.score + _SETBACK
            and not any(key in others for others in sources.values())
        ]
        for current, item in load_items(db, successors).items():
            heir = by_id.setdefault(current, Candidate(current, {}, {}, [0, len(item.text or "")]))
            if (shortfall := max(each.score for each in outdated) - heir.score) > 0:
                heir.signals["succeeds"] = heir.signals.get("succeeds", 0) + shortfall
        for each in outdated:
            each.signals["superseded"] = -_SETBACK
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
