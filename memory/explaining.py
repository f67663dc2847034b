"""Why something is remembered: where it came from, how it changed, and what went into it."""

from dataclasses import dataclass
from datetime import tzinfo

from sqlalchemy import Connection, select

from ..config.errors import InputError
from ..record.items import load_item
from ..record.schema import items, sources
from .facts.facts import Revision, revisions_of
from .search.hits import Hit, as_hits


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


def explain(db: Connection, item_id: int, zone: tzinfo) -> Explanation:
    item = load_item(db, item_id)
    if item.text is None:
        raise InputError(f"{item_id} was erased.")

    def behind(*, derived: bool) -> list[Hit]:
        linked = select(sources.c.source_id).where(sources.c.item_id == item_id)
        return as_hits(db, db.scalars(linked.where(sources.c.derived == derived)).all(), zone)

    made = select(items.c.id).join(sources, sources.c.item_id == items.c.id)
    made = made.where(sources.c.source_id == item_id, sources.c.derived, items.c.space.is_not(None))
    return Explanation(
        memory=as_hits(db, [item_id], zone)[0],
        withdrawn=item.replaced,
        sources=behind(derived=True),
        revisions=revisions_of(db, item_id),
        recalled=behind(derived=False),
        derived=as_hits(db, db.scalars(made).all(), zone),
    )
