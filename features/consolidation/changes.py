"""A change that a model proposed, and the policy that decides it. No model takes part in that."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import permutations
from typing import Literal

from sqlalchemy import Connection

from ...config.errors import InputError
from ...memory.facts import policy
from ...memory.facts.claims import is_quoted
from ...memory.search.periods import period_asked
from ...record.items import Item, derived_from, is_own_statement, least_trusted, load_items
from . import profile, wording

Action = Literal["merge", "supersede", "promote", "retire"]
Outcome = Literal["applied", "waiting", "rejected"]

MOST_FACTS_A_LINE = 4

_FACTS_NEEDED = {"retire": (1, 1), "promote": (1, MOST_FACTS_A_LINE)}
_SENTENCE_END = re.compile(r"(?<=[.!?]\s)|(?<=[。！？])")


@dataclass(frozen=True)
class MemoryChange:
    action: Action
    facts: list[int]
    """For `merge` and `supersede`, the fact that goes and then the one that stays."""
    words: str = ""
    """The evidence; for `promote`, the line as `Heading: text`."""
    line_id: int | None = None
    """The line of the profile that it replaces."""
    tainted: bool = True
    """Whether the model that proposed it may have had untrusted text in view."""


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    """Never holds the model's words or the owner's."""


class Judge:
    """Applies what the words bear out, asks about what they suggest, and rejects the rest."""

    def __init__(self, db: Connection, zone: tzinfo, profile_tokens: int) -> None:
        self._db, self._zone, self._ceiling = db, zone, profile_tokens

    def decide(self, change: MemoryChange) -> Verdict:
        fewest, most = _FACTS_NEEDED.get(change.action, (2, 2))
        if not fewest <= len(set(change.facts)) == len(change.facts) <= most:
            return _rejected("it does not name the facts that it needs")
        facts = [fact for key in change.facts if (fact := policy.holding(self._db, key))]
        if len(facts) < len(change.facts):
            return _rejected("a fact that it names no longer holds")
        if change.action == "promote":
            return self._promote(change, facts)
        if change.action == "retire":
            return self._retire(facts[0], change.words)
        if change.action == "merge":
            return self._merge(*facts)
        return self._supersede(facts[0], facts[1], change.words)

    def apply(self, run_id: int, change: MemoryChange) -> None:
        found = load_items(self._db, change.facts)
        first, last = found[change.facts[0]], found[change.facts[-1]]
        if change.action == "promote":
            old = self._line(change.line_id)
            profile.put(self._db, run_id, change.words, change.facts, old, tainted=change.tainted)
        elif change.action == "retire":
            policy.retire(self._db, run_id, first)
        elif change.action == "merge":
            policy.merge(self._db, run_id, first, last)
        else:
            policy.end(self._db, run_id, first, last)

    def _merge(self, repeat: Item, kept: Item) -> Verdict:
        same_speaker = kept.origin == "owner" or repeat.speaker == kept.speaker
        if repeat.origin != kept.origin or not same_speaker:
            return _rejected("the facts are not on the same person's word")
        if is_own_statement(repeat):
            return _rejected("you typed that fact in yourself")
        if kept.time.date() > repeat.time.date():
            return _rejected("the fact that would go is the earlier one")
        if any(repeat.id in line.facts for line in profile.standing(self._db)):
            return _rejected("the profile cites the fact that would go")
        short, long = repeat.text or "", kept.text or ""
        if wording.subject(short) == wording.subject(long) and wording.says_no_more(short, long):
            return Verdict("applied", "the fact that stays says all that the other does")
        if wording.is_akin(short, long):
            return Verdict("waiting", "the facts are alike, but some words would be lost")
        return _rejected("the facts say different things")

    def _supersede(self, old: Item, new: Item, evidence: str) -> Verdict:
        if new.time <= old.time:
            return _rejected("the fact that would stay is not the later one")
        if least_trusted([old.origin, new.origin]) != old.origin:
            return _rejected("the fact that would stay is on a less trusted word")
        if not (quoted := [e for e in (new, *self._sources(new)) if is_quoted(evidence, e.text)]):
            return _rejected("the evidence is not in the later fact or its source")
        before, after = old.text or "", new.text or ""
        if not wording.on_one_matter(before, after):
            return _rejected("the facts are not about the same matter")
        # The whole sentence, since the quote may stop short of a "not".
        sentences = (each for item in quoted for each in _SENTENCE_END.split(item.text or ""))
        cited = (each for each in sentences if is_quoted(evidence, each))
        if any(wording.tells_of_change(each, before, after) for each in cited):
            return Verdict("applied", "the evidence tells of the change")
        return Verdict("waiting", "both facts could be true")

    def _retire(self, fact: Item, evidence: str) -> Verdict:
        if not is_quoted(evidence, fact.text):
            return _rejected("the evidence is not in the fact")
        said = min((each.time for each in self._sources(fact)), default=fact.time)
        period = period_asked(evidence, said.astimezone(self._zone))
        if not (period and said < period[1] < datetime.now(UTC)):
            return _rejected("the evidence names no date that lay ahead and has now passed")
        if fact.origin == "owner":
            return Verdict("waiting", "its date has passed, but it is on your own word")
        return Verdict("applied", "its date has passed")

    def _promote(self, change: MemoryChange, facts: list[Item]) -> Verdict:
        if not all(map(profile.may_cite, facts)):
            return _rejected("a fact that it cites is not on your own word")
        heading, _, text = change.words.partition(": ")
        try:
            profile.worded(heading, text)
        except InputError:
            return _rejected("the heading or the line is empty or too long")
        if not _is_made_of(text, [fact.text or "" for fact in facts]):
            return _rejected("the line does not say what its facts say")
        lines, old = profile.standing(self._db), self._line(change.line_id)
        others = [line for line in lines if line != old]
        if any(key in line.facts for line in others for key in change.facts):
            return _rejected("another line already cites that fact")
        if old and old.state not in ("stands", "fallen"):
            return _rejected("the line that it replaces has changed")
        needed = profile.size(change.words, len(facts))
        if profile.room(others, self._ceiling) < needed:
            return _rejected("the profile is full")
        if old in lines and old and not set(old.facts) <= set(change.facts):
            if profile.room(lines, self._ceiling) >= needed:
                return _rejected("it would drop a fact from the profile for no reason")
            return Verdict("waiting", f"the profile is full, so it would replace line #{old.id}")
        return Verdict("applied", "the line says what its facts say")

    def _line(self, line_id: int | None) -> profile.ProfileLine | None:
        return next((each for each in profile.versions(self._db) if each.id == line_id), None)

    def _sources(self, fact: Item) -> list[Item]:
        ids = derived_from(self._db, [fact.id]).get(fact.id, [])
        return list(load_items(self._db, ids).values())


def _is_made_of(line: str, facts: list[str]) -> bool:
    """Whether each fact gives one clause, so that no word crosses from one fact to another."""
    clauses = line.replace("；", ";").split(";") if len(facts) > 1 else [line]
    return len(clauses) == len(facts) and any(
        all(map(wording.abridges, order, facts)) for order in permutations(clauses)
    )


def _rejected(reason: str) -> Verdict:
    return Verdict("rejected", reason)
