"""A change that a model proposed, and what code can know of it.

That is whether its facts exist and hold, whose word they are, which was said later and whether a
quote is there. Whether the facts bear it out is for a model to say (`review.py`).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Literal

from sqlalchemy import Connection

from ...config.errors import InputError
from ...memory.facts import policy
from ...memory.facts.claims import is_quoted
from ...memory.search.periods import period_asked
from ...memory.secrets import holds_secret
from ...record.items import Item, derived_from, is_own_statement, least_trusted, load_items
from . import profile
from .profile import Clause, ProfileLine

Action = Literal["merge", "supersede", "promote", "retire"]
Outcome = Literal["applied", "waiting", "rejected"]

MOST_FACTS_A_LINE = 8

_FACTS_NEEDED = {"retire": (1, 1), "promote": (1, MOST_FACTS_A_LINE)}
# The rest of the ceiling is for the clauses that grow when a fact changes.
_NIGHTS_SHARE = 0.9


@dataclass(frozen=True)
class MemoryChange:
    """One proposal."""

    action: Action
    facts: list[int]
    """For `merge` and `supersede`, the fact that goes and then the one that stays."""
    words: str = ""
    """The evidence; for `promote`, the line as `Heading: text`."""
    line_id: int | None = None
    """The line of the profile that it replaces."""
    tainted: bool = True
    """Whether the model that proposed it may have had untrusted text in view."""
    cites: Sequence[Sequence[int]] = ()
    """For `promote`, the facts of each clause."""
    saw_others: bool = False
    """Whether that model was shown facts on someone else's word."""

    @property
    def heading(self) -> str:
        return self.words.partition(": ")[0]

    @property
    def clauses(self) -> list[Clause]:
        return profile.clauses_of(self.words.partition(": ")[2], self.facts, self.cites)

    @property
    def names_its_facts(self) -> bool:
        fewest, most = _FACTS_NEEDED.get(self.action, (2, 2))
        return fewest <= len(set(self.facts)) == len(self.facts) <= most and all(self.cites)


@dataclass(frozen=True)
class Verdict:
    """What becomes of a proposal, and why."""

    outcome: Outcome
    reason: str
    """Never holds the model's words or the owner's."""
    is_final: bool = False
    """Whether no mending could help."""


_SOUND = Verdict("applied", "its facts bear it out")


def last_said(db: Connection, fact: Item) -> datetime:
    return max((each.time for each in _sources(db, fact)), default=fact.time)


def room_for_the_night(lines: Sequence[ProfileLine], ceiling: int, pinned: Collection[int]) -> int:
    return profile.room(profile.without(lines, pinned), int(ceiling * _NIGHTS_SHARE))


class Judge:
    """Checks a change against the record, and carries it out."""

    def __init__(
        self, db: Connection, zone: tzinfo, profile_tokens: int, pinned: Collection[int]
    ) -> None:
        self._db, self._zone, self._ceiling, self._pinned = db, zone, profile_tokens, pinned

    def decide(self, change: MemoryChange) -> Verdict:
        """What becomes of it if its facts bear it out."""
        if not change.names_its_facts:
            return _rejected("it does not name the facts that it needs")
        facts = [fact for key in change.facts if (fact := policy.holding(self._db, key))]
        if len(facts) < len(change.facts):
            is_final = change.action != "promote" or not facts
            return Verdict("rejected", "a fact that it names no longer holds", is_final)
        if change.action == "promote":
            return self._promote(change, facts)
        if change.action == "retire":
            verdict = self._retire(facts[0], change.words)
        elif change.action == "merge":
            verdict = self._merge(*facts)
        else:
            verdict = self._supersede(facts[0], facts[1], change.words)
        if verdict.outcome != "rejected" and change.saw_others and facts[0].origin == "owner":
            return _final("it would end your word, and was proposed with other people's in view")
        return verdict

    def apply(self, run_id: int, change: MemoryChange) -> None:
        db, found = self._db, load_items(self._db, change.facts)
        first, last = found[change.facts[0]], found[change.facts[-1]]
        if change.action == "promote":
            old = next((each for each in profile.standing(db) if each.id == change.line_id), None)
            marks = {"tainted": change.tainted, "edited": bool(old and old.is_edited)}
            profile.put(db, run_id, change.heading, change.clauses, old, **marks)
        elif change.action == "retire":
            policy.retire(db, run_id, first)
        elif change.action == "merge":
            policy.merge(db, run_id, first, last)
        else:
            policy.end(db, run_id, first, last)

    def _merge(self, repeat: Item, kept: Item) -> Verdict:
        same_speaker = kept.origin == "owner" or repeat.speaker == kept.speaker
        if repeat.origin != kept.origin or not same_speaker:
            return _final("the facts are not on the same person's word")
        if is_own_statement(repeat):
            return _final("you typed that fact in yourself")
        if kept.time.date() > repeat.time.date():
            return _rejected("the fact that would go is the earlier one")
        return _SOUND

    def _supersede(self, old: Item, new: Item, evidence: str) -> Verdict:
        if least_trusted([old.origin, new.origin]) != old.origin:
            return _final("the fact that would stay is on a less trusted word")
        if (last_said(self._db, new), new.time) <= (last_said(self._db, old), old.time):
            return _rejected("the fact that would stay was not said later")
        if not any(is_quoted(evidence, each.text) for each in (new, *_sources(self._db, new))):
            return _rejected("the evidence is not in the later fact or its source")
        return _SOUND

    def _retire(self, fact: Item, evidence: str) -> Verdict:
        if not is_quoted(evidence, fact.text):
            return _rejected("the evidence is not in the fact")
        said = min((each.time for each in _sources(self._db, fact)), default=fact.time)
        period = period_asked(evidence, said.astimezone(self._zone))
        if period and not said < period[1] < datetime.now(UTC):
            return _final("the evidence names no date that lay ahead and has now passed")
        if fact.origin == "owner":
            return Verdict("waiting", "its date has passed, but it is on your own word")
        return _SOUND

    def _promote(self, change: MemoryChange, facts: list[Item]) -> Verdict:
        if not all(map(profile.may_cite, facts)):
            return _final("a fact that it cites is not on your own word")
        if change.saw_others:
            return _final("it was worded with other people's words in view")
        if any(holds_secret(fact.text or "") for fact in facts):
            return _rejected("a fact that it cites holds a code or a password")
        try:
            profile.worded(change.heading, change.words.partition(": ")[2])
        except InputError as error:
            return _rejected(str(error)[0].lower() + str(error)[1:].rstrip("."))
        return self._place(change)

    def _place(self, change: MemoryChange) -> Verdict:
        """Whether the line has a place among the others."""
        lines = profile.standing(self._db)
        old = next((line for line in lines if line.id == change.line_id), None)
        others = [line for line in lines if line is not old]
        if old is None and change.line_id is not None:
            return _rejected("the line that it replaces is no longer there")
        worded = (each for line in others for each in line.clauses if not each.is_stand_in)
        if any(key in clause.facts for clause in worded for key in change.facts):
            return _rejected("another line already cites that fact")
        if old and old.is_edited:
            own = {each.text for each in old.clauses if not each.is_stand_in}
            if not own <= {each.text for each in change.clauses}:
                return _rejected("it would change a line that you worded yourself")
        needed = profile.size(change.words, len(change.facts))
        if room_for_the_night(others, self._ceiling, self._pinned) < needed:
            return _rejected("the profile is full")
        if old and not set(old.facts) <= {*change.facts, *self._pinned}:
            if room_for_the_night(lines, self._ceiling, self._pinned) >= needed:
                return _rejected("it would drop a fact from the profile for no reason")
            return Verdict("waiting", f"the profile is full, so it would replace line #{old.id}")
        return _SOUND


def _sources(db: Connection, fact: Item) -> list[Item]:
    return list(load_items(db, derived_from(db, [fact.id]).get(fact.id, [])).values())


def _rejected(reason: str) -> Verdict:
    return Verdict("rejected", reason)


def _final(reason: str) -> Verdict:
    return Verdict("rejected", reason, is_final=True)
