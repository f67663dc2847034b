"""Decides what a proposed fact changes. A model may propose; only this applies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...record import withdrawal
from ...record.details import Citation, MarkedFact
from ...record.items import (
    PRIVATE,
    Item,
    Origin,
    least_trusted,
    link_sources,
    load_item,
    load_items,
)
from ...record.schema import facts, items, sources
from ...record.storing import Draft, store
from ..entities import links
from ..entities.links import Named
from . import history
from .history import source_ids
from .tables import portraits

MOST_REPLACED = 3
_FACT_IDS = select(items.c.id).join(facts, facts.c.item_id == items.c.id)
_ONCE_TRUE = _FACT_IDS.where(facts.c.valid_to.is_(None) | (facts.c.valid_to > items.c.time))


@dataclass
class Proposal:
    text: str
    origin: Origin
    valid_from: datetime
    source: Item | None = None
    entities: Sequence[Named] = ()
    same_as: int | None = None
    """The id of a fact that says the same."""
    replaces: list[int] = field(default_factory=list)
    tainted: bool | None = None
    """Whether the model that worded it had untrusted text in view."""
    evidence: str = ""
    """The words of the source that state it. Forgetting the fact erases them."""
    pin: str = ""
    """The topic under which the model would have it in every prompt."""

    @property
    def audience(self) -> str:
        return self.source.audience if self.source else PRIVATE


def apply(db: Connection, run_id: int, proposal: Proposal, wording: bytes) -> int:
    """Store a proposal, and return the id of the fact that holds it. `wording` hashes its text."""
    fact = _same_fact(db, proposal, wording)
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
    links.link(db, fact.id, proposal.entities, run_id)
    for old_id in proposal.replaces[:MOST_REPLACED]:
        if (
            old_id != fact.id
            and (old := _once_true(db, old_id))
            and old.audience == proposal.audience
        ):
            # History may be learned in any order: whichever began later ends the other.
            earlier, later = (old, fact) if old.time <= fact.time else (fact, old)
            later = _first_after(db, earlier, later)
            restated = later is fact and _restated_after(db, earlier, proposal)
            if restated and _may_end(earlier, later) and holding(db, later.id):
                history.set_end(db, later.id, restated, earlier.id)
                history.note(db, run_id, "close", later.id, earlier.id)
            elif _may_end(later, earlier) and holding(db, earlier.id):
                end(db, run_id, earlier, later)
    return fact.id


def end(
    db: Connection, run_id: int, fact: Item, successor: Item, *, was_wrong: bool = False
) -> None:
    """End a fact: it held until its successor began or, if it was wrong, never."""
    history.set_end(db, fact.id, fact.time if was_wrong else successor.time, successor.id)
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


def _first_after(db: Connection, earlier: Item, later: Item) -> Item:
    """Of `later` and the facts that led up to it, the first to begin after `earlier`."""
    between = (facts.c.closed_by == later.id, items.c.time > earlier.time)
    key = db.scalar(_ONCE_TRUE.where(*between).order_by(items.c.time).limit(1))
    if key and _may_end(before := load_item(db, key), earlier):
        return _first_after(db, earlier, before)
    return later


def _restated_after(db: Connection, fact: Item, proposal: Proposal) -> datetime | None:
    """When a fact with several sources was next stated after the proposal was. Then it won."""
    stated = sorted(source.time for source in load_items(db, source_ids(db, fact.id)).values())
    if not proposal.source or len(stated) < 2:
        return None
    since = max(proposal.source.time, proposal.valid_from)
    return next((time for time in stated if time > since), None)


def _may_end(later: Item, earlier: Item) -> bool:
    """Whether the later is trusted enough: nobody else's word overrules the owner's."""
    return least_trusted([later.origin, earlier.origin]) == earlier.origin


def _same_fact(db: Connection, proposal: Proposal, wording: bytes) -> Item | None:
    """A fact that says the same and held at that time. Coming back to an old job is a new fact."""
    alike = facts.c.wording == wording
    query = (
        _FACT_IDS.where(
            alike | (facts.c.item_id == proposal.same_as) if proposal.same_as else alike
        )
        .where(items.c.audience == proposal.audience)
        .where(facts.c.valid_to.is_(None) | (facts.c.valid_to > proposal.valid_from))
    )
    for fact in (load_item(db, fact_id) for fact_id in db.scalars(query).all()):
        # The owner's word for what only hearsay held, or for an earlier time, is news.
        at_least_as_trusted = least_trusted([fact.origin, proposal.origin]) == proposal.origin
        if at_least_as_trusted and fact.time.date() <= proposal.valid_from.date():
            return fact
        # Mined newest first, each older mention would otherwise be a fact of its own.
        is_older_mention = proposal.source and fact.origin == proposal.origin
        if is_older_mention and not _follows_another(db, fact, proposal.valid_from):
            db.execute(items.update().where(items.c.id == fact.id).values(time=proposal.valid_from))
            withdrawal.mark_changed(db)
            return load_item(db, fact.id)
    return None


def _follows_another(db: Connection, fact: Item, since: datetime) -> bool:
    """Whether something else held in its place after `since`."""
    ended = select(facts.c.item_id).where(facts.c.closed_by == fact.id, facts.c.valid_to > since)
    return db.scalar(ended.limit(1)) is not None


def _add(db: Connection, run_id: int, proposal: Proposal, wording: bytes) -> Item:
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
        detail=MarkedFact(file=cited.file, page=cited.page, link=cited.link, pin=proposal.pin),
        derived_from=[source.id] if source else [],
        tainted=proposal.tainted,
    )
    (fact_id,) = store(db, [draft])
    db.execute(facts.insert(), {"item_id": fact_id, "known": datetime.now(UTC), "wording": wording})
    history.note(db, run_id, "add", fact_id)
    history.mark_outdated_sources(db, draft.derived_from)
    return load_item(db, fact_id)


def _note_evidence(db: Connection, fact_id: int, source_id: int, evidence: str) -> None:
    """Store where the evidence is in its source. A copy would be one more thing to erase."""
    words = r"\W*".join(map(re.escape, re.findall(r"\w+", evidence)))
    text = load_item(db, source_id).text or ""
    if words and (found := re.search(rf"\b{words}\b", text, re.I) or re.search(words, text, re.I)):
        link = (sources.c.item_id == fact_id, sources.c.source_id == source_id)
        db.execute(sources.update().where(*link).values(start=found.start(), stop=found.end()))


def _confirm(db: Connection, run_id: int, fact: Item, source: Item) -> None:
    if source.id not in source_ids(db, fact.id):
        link_sources(db, fact.id, [source.id], derived=True)
        history.note(db, run_id, "confirm", fact.id, source.id)
        history.mark_outdated_sources(db, [source.id])
