"""Tasks and scheduled jobs run in threads of their own. This is where the owner hears of them."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from ..projections import projections_of
from ..schema import items, sources
from ..threads import MAIN
from . import ledger
from .run import TO_OWNER, Run


@dataclass(frozen=True)
class Route:
    thread: str
    channel: str
    sender: str
    """What each report opens with."""


def route_of(db: Connection, run: Run) -> Route | None:
    """Where the run reports. None for one that is heard in its own thread, or by nobody."""
    if not (run.is_task or run.terms.schedule):
        return None
    first = ledger.lineage(db, run)[-1]
    sender = f"Task {run.id}" if run.is_task else f"Job #{run.terms.schedule}"
    if not first.terms.schedule:
        return Route(first.thread, run.terms.channel or TO_OWNER, sender) if first.thread else None
    for projection in projections_of(db):
        if destination := projection.destination(db, first.terms.schedule):
            return Route(*destination, sender)
    return Route(MAIN, TO_OWNER, sender)


def report_of(db: Connection, said_id: int) -> int | None:
    """The message that passed this one on."""
    copies = select(items.c.id).join(sources, sources.c.item_id == items.c.id)
    return db.scalar(
        copies.where(sources.c.source_id == said_id, sources.c.derived, items.c.role == "assistant")
    )
