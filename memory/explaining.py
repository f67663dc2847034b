"""Why something is remembered: where it came from, how it changed, and what went into it."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from sqlalchemy import Connection, select

from ..config.errors import InputError
from ..record.details import FactDetail
from ..record.items import load_item
from ..record.schema import facts, items, sources
from .facts.facts import Revision, revisions_of
from .search.hits import Hit, as_hits
from .updates import updates_of


@dataclass(frozen=True)
class Explanation:
    memory: Hit
    withdrawn: bool
    """It was undone, or left with a retried branch or an old version of a file."""
    sources: list[Hit]
    revisions: list[Revision]
    recalled: list[Hit]
    """For a reply, the memories that were in its prompt."""
    derived: list[Hit]
    """What was made from it."""
    replaced_by: list[Hit]
    """The fact that ended it and the one that holds now; for a source, those of its facts."""
    replaces: list[Hit]
    conflicts: list[Hit]
    """The facts that contradict it and hold too, until the owner says which is right."""
    said: list[datetime]
    """For a fact, each time that a source stated it."""
    about: str | None
    """For a fact, the date of the event that it tells of."""


def explain(db: Connection, item_id: int, zone: tzinfo) -> Explanation:
    item = load_item(db, item_id)
    if item.text is None:
        raise InputError(f"{item_id} was erased.")

    def behind(*, derived: bool) -> list[Hit]:
        linked = select(sources.c.source_id).where(sources.c.item_id == item_id)
        return as_hits(db, db.scalars(linked.where(sources.c.derived == derived)).all(), zone)

    made = select(items.c.id).join(sources, sources.c.item_id == items.c.id)
    made = made.where(sources.c.source_id == item_id, sources.c.derived, items.c.space.is_not(None))
    updates = updates_of(db, [item]).get(item_id, [])
    next_one = db.scalar(select(facts.c.closed_by).where(facts.c.item_id == item_id))
    later = [next_one, *(each.other.id for each in updates if each.other and each.ended)]
    disputed = [each.other.id for each in updates if each.other and not each.ended]
    ended = db.scalars(select(facts.c.item_id).where(facts.c.closed_by == item_id)).all()
    stated_in, is_fact = behind(derived=True), item.kind == "fact"
    return Explanation(
        replaced_by=as_hits(db, list(dict.fromkeys(filter(None, later))), zone),
        replaces=as_hits(db, ended, zone),
        conflicts=as_hits(db, disputed, zone),
        said=sorted(each.time for each in stated_in) if is_fact else [],
        about=FactDetail.of(item.detail).about if is_fact else None,
        memory=as_hits(db, [item_id], zone)[0],
        withdrawn=item.replaced,
        sources=stated_in,
        revisions=revisions_of(db, item_id),
        recalled=behind(derived=False),
        derived=as_hits(db, db.scalars(made).all(), zone),
    )
