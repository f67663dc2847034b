"""Decides what a proposed fact changes. A model may propose; only this applies.

A fact has three times: when it was said, from when it holds (its item's time), and the date that it
is about. Of two that contradict each other, the one said later ends the other, whichever was
learned first.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from ...record import withdrawal
from ...record.details import Citation, FactDetail
from ...record.items import (
    PRIVATE,
    Item,
    Origin,
    is_own_statement,
    least_trusted,
    link_sources,
    load_item,
    load_items,
)
from ...record.schema import facts, items, revisions, sources
from ...record.storing import Draft, store
from ..entities import links
from ..entities.links import Named
from ..entities.names import PERSON
from ..entities.scanning import add_mentions, linked_labels
from ..passed_on import own_words
from ..updates import conflicts_of
from . import history
from .history import source_ids
from .tables import portraits

MOST_REPLACED = 3
_FACT_IDS = select(items.c.id).join(facts, facts.c.item_id == items.c.id)
_ONCE_TRUE = _FACT_IDS.where(facts.c.valid_to.is_(None) | (facts.c.valid_to > items.c.time))
_DATE = re.compile(r"\d{4}(-\d\d){0,2}")


class Moment(NamedTuple):
    """When something was said. The id of its text orders what was said at the same time."""

    time: datetime
    item_id: float


@dataclass
class Proposal:
    """A fact that is not yet stored, and how it stands to those that are."""

    text: str
    origin: Origin
    valid_from: datetime
    source: Item | None = None
    entities: Sequence[Named] = ()
    same_as: int | None = None
    """The id of a fact that says the same."""
    replaces: list[int] = field(default_factory=list)
    corrects: bool = field(default=False, kw_only=True)
    """Whether the facts that it replaces were never true."""
    tainted: bool | None = None
    """Whether the model that worded it had untrusted text in view."""
    evidence: str = ""
    """The words of the source that state it. Forgetting the fact erases them."""
    pin: str = ""
    """The topic under which the model would have it in every prompt."""

    conflicts: list[int] = field(default_factory=list)
    """The ids of facts that contradict it with no sign of a change."""
    about: str | None = ""
    """The date of the event that it tells of, as a model wrote it."""
    topic: str = ""
    """The question that it answers, by which the facts that it contradicts are found."""
    owner_names: Sequence[str] = ()
    """Names that the owner gives as their own in the source."""

    @property
    def said(self) -> Moment:
        if self.source:
            return Moment(self.source.time, self.source.id)
        return Moment(self.valid_from, math.inf)

    @property
    def date(self) -> str | None:
        """`about` as YYYY-MM-DD, YYYY-MM or YYYY, if it starts with one."""
        found = _DATE.match(self.about or "")
        return found[0] if found else None

    @property
    def audience(self) -> str:
        return self.source.audience if self.source else PRIVATE


def apply(db: Connection, run_id: int, proposal: Proposal, wording: bytes) -> int:
    """Store a proposal, and return the id of the fact that holds it. `wording` hashes its text."""
    for rival in _rivals(db, proposal, wording):
        _split(db, run_id, rival, proposal)
    rivals = _rivals(db, proposal, wording)
    fact = _same_fact(db, proposal, wording, rivals)
    is_restated = fact is not None and not proposal.source
    if fact is None:
        fact = _add(db, run_id, proposal, wording)
    elif proposal.source and proposal.origin == fact.origin:
        _confirm(db, run_id, fact, proposal.source)
    elif not proposal.source:  # The owner's own statement outlives the thread it was found in.
        own = replace(Citation.of(fact.detail), file=None, page=None, link=None)
        restated = {"thread_id": None, "detail": own.stored(), "tainted": None}
        db.execute(items.update().where(items.c.id == fact.id).values(restated))
    if proposal.source:
        _note_evidence(db, fact.id, proposal.source.id, proposal.evidence)
    links.link(db, fact.id, [*proposal.entities, *_owners_names(proposal)], run_id)
    for other in filter(None, (_once_true(db, key) for key in proposal.conflicts[:MOST_REPLACED])):
        link_conflict(db, run_id, fact, other)
    _settle_conflicts(db, run_id, fact, is_restated=is_restated)
    rivals = [rival for rival in rivals if rival.id != fact.id and _once_true(db, rival.id)]
    if proposal.source:
        _place(db, run_id, fact, rivals, proposal.replaces if proposal.corrects else ())
    else:  # The owner has named what it replaces.
        for old in rivals:
            if old.id in proposal.replaces and holding(db, old.id):
                end(db, run_id, old, fact)
    return fact.id


def said(db: Connection, fact: Item) -> list[datetime]:
    """Each time that the fact was said, in order."""
    return [moment.time for moment in _moments(db, fact)]


def link_conflict(db: Connection, run_id: int, one: Item, other: Item) -> None:
    """Have two facts that both hold shown together, until one of them ends.

    Both must be on the same kind of word, or a stranger's claim would follow the owner's about.
    """
    both = (one.id, other.id)
    linked = select(revisions.c.id).where(
        revisions.c.fact_id.in_(both), revisions.c.other_id.in_(both)
    )
    are_peers = (one.origin, one.audience) == (other.origin, other.audience)
    if one.id != other.id and are_peers and not db.scalar(linked.limit(1)):
        history.note(db, run_id, "conflict", one.id, other.id)


def end(
    db: Connection, run_id: int, fact: Item, successor: Item, *, was_wrong: bool = False
) -> None:
    """End a fact: it held until its successor began or, if it was wrong, never."""
    history.set_end(
        db, fact.id, fact.time if was_wrong else end_time(db, fact, successor), successor.id
    )
    history.note(db, run_id, "correct" if was_wrong else "close", fact.id, successor.id)
    withhold_portraits(db, fact.id)


def merge(db: Connection, run_id: int, repeat: Item, kept: Item) -> None:
    """Merge a repeated fact into the one that is kept, which gains its sources."""
    for source in load_items(db, source_ids(db, repeat.id)).values():
        _confirm(db, run_id, kept, source)
    history.set_end(db, repeat.id, repeat.time, kept.id)
    history.note(db, run_id, "merge", repeat.id, kept.id)
    withhold_portraits(db, repeat.id)


def retire(db: Connection, run_id: int, fact: Item) -> None:
    """End a fact now, with nothing in its place."""
    history.set_end(db, fact.id, datetime.now(UTC), None)
    history.note(db, run_id, "retire", fact.id)
    withhold_portraits(db, fact.id)


def withhold_portraits(db: Connection, fact_id: int) -> None:
    """Take the portraits that cite a changed fact out of recall, until they are rewritten."""
    citing = select(portraits.c.item_id).join(sources, sources.c.item_id == portraits.c.item_id)
    if stale := db.scalars(citing.where(sources.c.source_id == fact_id)).all():
        withdrawal.retire(db, stale)


def holding(db: Connection, fact_id: int) -> Item | None:
    """The fact, if nothing has ended it."""
    is_open = select(facts.c.item_id).where(facts.c.item_id == fact_id, facts.c.valid_to.is_(None))
    return load_item(db, fact_id) if db.scalar(is_open) else None


def _once_true(db: Connection, fact_id: int) -> Item | None:
    """The fact, if it holds or held for a time."""
    return load_item(db, fact_id) if db.scalar(_ONCE_TRUE.where(items.c.id == fact_id)) else None


def _moments(db: Connection, fact: Item) -> list[Moment]:
    """When it was said. What the owner typed in counts as said at the date that they gave it."""
    found = [
        Moment(each.time, each.id) for each in load_items(db, source_ids(db, fact.id)).values()
    ]
    if is_own_statement(fact) or not found:
        known = db.scalar(select(facts.c.known).where(facts.c.item_id == fact.id))
        found.append(Moment(min(fact.time, known or fact.time), fact.id))
    return sorted(found)


def _order(db: Connection, fact: Item) -> tuple[Moment, datetime]:
    """Sorts facts by when they were last said, and those of one text by when they began."""
    return _moments(db, fact)[-1], fact.time


def _said_after(db: Connection, later: Item, earlier: Item) -> Moment:
    """When the later fact was first said, once the earlier no longer was."""
    moments, last = _moments(db, later), _moments(db, earlier)[-1]
    return next((moment for moment in moments if moment >= last), moments[-1])


def end_time(db: Connection, fact: Item, successor: Item) -> datetime:
    """When the successor began. If that is before the fact did, when the successor was said."""
    if successor.time >= fact.time:
        return successor.time
    return max(fact.time, _said_after(db, successor, fact).time)


def _rivals(db: Connection, proposal: Proposal, wording: bytes) -> list[Item]:
    """The facts that the proposal contradicts, each time that they held."""
    if not (named := [key for key in proposal.replaces if key != proposal.same_as]):
        return []
    query = _ONCE_TRUE.where(
        facts.c.wording.in_(_wordings(db, named) - {wording}), items.c.audience == proposal.audience
    )
    return list(load_items(db, db.scalars(query).all()).values())


def _wordings(db: Connection, fact_ids: list[int]) -> set[bytes]:
    return set(db.scalars(select(facts.c.wording).where(facts.c.item_id.in_(fact_ids))))


def _place(
    db: Connection, run_id: int, fact: Item, rivals: list[Item], wrong_ids: Sequence[int]
) -> None:
    """Have the fact end the rivals said before it, and the first one said after it end the fact."""
    rivals = sorted(rivals, key=lambda rival: (_order(db, rival), rival.id))
    earlier = [rival for rival in rivals if _order(db, rival) <= _order(db, fact)]
    for old in [each for each in earlier if _is_next(db, each, fact)][-MOST_REPLACED:]:
        end(db, run_id, old, fact, was_wrong=old.id in wrong_ids)
    if later := [rival for rival in rivals[len(earlier) :] if _may_end(rival, fact)]:
        first = _first_after(db, fact, min(later, key=lambda each: _said_after(db, each, fact)))
        if _is_next(db, fact, first):
            end(db, run_id, fact, first)


def _is_next(db: Connection, earlier: Item, later: Item) -> bool:
    """Whether the later may end the earlier, and was said before whatever has ended it so far."""
    valid_to, closed_by = history.ending(db, earlier.id)
    if not _may_end(later, earlier):
        return False
    if closed_by is None:
        return valid_to is None
    return _said_after(db, later, earlier) < _said_after(db, load_item(db, closed_by), earlier)


def _first_after(db: Connection, earlier: Item, later: Item) -> Item:
    """Of `later` and the facts that led up to it, the first to be said after `earlier`."""
    for before in _ended_by(db, later):
        is_between = _order(db, earlier) < _order(db, before) < _order(db, later)
        if is_between and _may_end(before, earlier):
            return _first_after(db, earlier, before)
    return later


def _ended_by(db: Connection, fact: Item) -> list[Item]:
    """The facts that held until this one."""
    ids = db.scalars(_ONCE_TRUE.where(facts.c.closed_by == fact.id)).all()
    return list(load_items(db, ids).values())


def _split(db: Connection, run_id: int, fact: Item, between: Proposal) -> None:
    """Make two facts of one that was said both before and after its rival, so it held twice.

    The later keeps the id, since it is the one that the profile may cite.
    """
    stated = load_items(db, source_ids(db, fact.id)).values()
    before = sorted((e for e in stated if (e.time, e.id) < between.said), key=lambda e: e.time)
    after = [each.time for each in stated if (each.time, each.id) > between.said]
    is_trusted = least_trusted([between.origin, fact.origin]) == fact.origin
    if not (before and after and between.source and is_trusted) or is_own_statement(fact):
        return
    if conflicts_of(db, [fact.id]):  # Saying it again was an answer, and no return.
        return
    about, (wording,) = FactDetail.of(fact.detail).about, _wordings(db, [fact.id])
    copy = Proposal(
        fact.text or "", fact.origin, fact.time, before[0], tainted=fact.tainted, about=about
    )
    first = _insert(db, copy, wording, [])
    add_mentions(db, ((first, label) for label in linked_labels(db, [fact.id])[fact.id]))
    history.hand_over(db, fact.id, first.id, [each.id for each in before])
    history.set_start(db, fact.id, min(after))
    history.note(db, run_id, "split", first.id, fact.id)


def _settle_conflicts(db: Connection, run_id: int, fact: Item, *, is_restated: bool) -> None:
    """Of two facts in conflict, the one that is said again after both is the true one."""
    for other in load_items(db, conflicts_of(db, [fact.id]).get(fact.id, [])).values():
        wrong, right = sorted((fact, other), key=lambda each: _order(db, each))
        if is_restated:
            wrong, right = other, fact
        if (is_restated or len(_moments(db, right)) > 1) and holding(db, wrong.id):
            end(db, run_id, wrong, right, was_wrong=True)


def _owners_names(proposal: Proposal) -> list[Named]:
    """The names that stand in the owner's own words."""
    if not proposal.source or proposal.origin != "owner" or proposal.tainted:
        return []
    text = own_words(proposal.source.text or "").casefold()
    names = (name for name in proposal.owner_names if name.strip() and name.casefold() in text)
    return [Named(name, PERSON, is_owner=True) for name in names]


def _may_end(later: Item, earlier: Item) -> bool:
    """Whether the later is trusted enough: nobody else's word overrules the owner's."""
    return least_trusted([later.origin, earlier.origin]) == earlier.origin


def _same_fact(
    db: Connection, proposal: Proposal, wording: bytes, rivals: list[Item]
) -> Item | None:
    """A fact that says the same and held at that time. Coming back to an old job is a new fact."""
    wordings = {wording} | _wordings(db, [proposal.same_as] if proposal.same_as else [])
    query = _ONCE_TRUE.where(facts.c.wording.in_(wordings), items.c.audience == proposal.audience)
    for fact in (load_item(db, key) for key in db.scalars(query.order_by(items.c.time)).all()):
        if _is_interrupted(db, fact, proposal, rivals):
            continue
        # Mined newest first, each older mention would otherwise be a fact of its own.
        if proposal.source and fact.origin == proposal.origin and proposal.valid_from < fact.time:
            history.set_start(db, fact.id, proposal.valid_from)
            fact = load_item(db, fact.id)
            for old in _ended_by(db, fact):
                history.set_end(db, old.id, end_time(db, old, fact), fact.id)
        # The owner's word for what only hearsay held, or for an earlier time, is news.
        at_least_as_trusted = least_trusted([fact.origin, proposal.origin]) == proposal.origin
        if at_least_as_trusted and fact.time.date() <= proposal.valid_from.date():
            return fact
    return None


def _is_interrupted(db: Connection, fact: Item, proposal: Proposal, rivals: list[Item]) -> bool:
    """Whether something else held between the fact and this statement of the same."""
    if proposal.said < (first := _moments(db, fact)[0]):
        others = [*_ended_by(db, fact), *(each for each in rivals if _may_end(each, fact))]
        return any(proposal.said < at < first for each in others for at in _moments(db, each))
    valid_to, closed_by = history.ending(db, fact.id)
    if valid_to is None:
        return False
    if closed_by and proposal.said < _said_after(db, load_item(db, closed_by), fact):
        return False
    # A change that is announced has not happened yet, unless this statement calls it off.
    return valid_to <= proposal.said.time or any(each.id == closed_by for each in rivals)


def _add(db: Connection, run_id: int, proposal: Proposal, wording: bytes) -> Item:
    stated_in = [proposal.source.id] if proposal.source else []
    fact = _insert(db, proposal, wording, stated_in)
    history.note(db, run_id, "add", fact.id)
    history.mark_outdated_sources(db, stated_in)
    return fact


def _insert(db: Connection, proposal: Proposal, wording: bytes, stated_in: list[int]) -> Item:
    source = proposal.source
    cited = Citation.of(source.detail if source else None)
    draft = Draft(
        "fact",
        proposal.text,
        proposal.origin,
        time=proposal.valid_from,
        speaker=source.speaker if source else "user",
        thread_id=source.thread_id if source else None,
        audience=proposal.audience,
        detail=FactDetail(
            file=cited.file, page=cited.page, link=cited.link, about=proposal.date, pin=proposal.pin
        ),
        derived_from=stated_in,
        tainted=proposal.tainted,
    )
    (fact_id,) = store(db, [draft])
    db.execute(facts.insert(), {"item_id": fact_id, "known": datetime.now(UTC), "wording": wording})
    return load_item(db, fact_id)


def _note_evidence(db: Connection, fact_id: int, source_id: int, evidence: str) -> None:
    """Store where the evidence is in its source. A copy would be one more thing to erase."""
    parts = (re.findall(r"\w+", part) for part in re.split(r"…|\.{3}", evidence))
    words = r"[\s\S]*?".join(r"\W*".join(map(re.escape, part)) for part in parts if part)
    text = load_item(db, source_id).text or ""
    if words and (found := re.search(rf"\b{words}\b", text, re.I) or re.search(words, text, re.I)):
        link = (sources.c.item_id == fact_id, sources.c.source_id == source_id)
        db.execute(sources.update().where(*link).values(start=found.start(), stop=found.end()))


def _confirm(db: Connection, run_id: int, fact: Item, source: Item) -> None:
    if source.id not in source_ids(db, fact.id):
        link_sources(db, fact.id, [source.id], derived=True)
        history.note(db, run_id, "confirm", fact.id, source.id)
        history.mark_outdated_sources(db, [source.id])
