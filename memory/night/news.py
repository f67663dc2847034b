"""What consolidation has not read yet, and when it is due."""

from datetime import datetime, time, timedelta

from sqlalchemy import Connection, Select, func, select

from ..facts import history
from ..record.items import PRIVATE, Item, load_items
from ..record.schema import facts, items, revisions, runs
from . import profile
from .tables import nights

FACTS_A_RUN = 40

# A fact that is still being talked about may yet be put right.
_SETTLING = timedelta(minutes=30)
_OPEN = select(facts.c.item_id).join(items, items.c.id == facts.c.item_id)
_OPEN = _OPEN.where(facts.c.valid_to.is_(None), items.c.audience == PRIVATE)


def oldest(db: Connection) -> datetime | None:
    """When the oldest news came. None if there is none."""
    first = _news(_read_through(db, "kept", "rolled back")).with_only_columns(runs.c.time)
    return db.scalar(first.limit(1))


def is_due(db: Connection, now: datetime, hour: int) -> bool:
    """Whether news has waited since before the last time that the clock showed the hour."""
    day = now.date() - timedelta(days=now.hour < hour)
    struck = datetime.combine(day, time(hour), now.tzinfo)
    came = oldest(db)
    if came is None or came >= min(struck, now - _SETTLING):
        return False
    last = select(runs.c.time).join(nights).where(nights.c.status.in_(["kept", "rolled back"]))
    ran = db.scalar(last.order_by(nights.c.run_id.desc()).limit(1))
    return ran is None or ran < struck


def next_page(db: Connection, tokens: int) -> tuple[list[Item], int]:
    """New facts, and the revision through which they go. A run that was rolled back is reread."""
    rows = db.execute(_news(_read_through(db, "kept")).limit(FACTS_A_RUN)).all()
    ids = db.scalars(_OPEN.where(facts.c.item_id.in_([row.fact_id for row in rows]))).all()
    found, page, through = load_items(db, ids), {}, history.last_revision(db)
    for row in rows:
        if fact := found.get(row.fact_id):
            if page and (tokens := tokens - fact.tokens - 15) < 0:
                break
            page[fact.id] = fact
        through = row.id
    return list(page.values()), through


def around_the_profile(db: Connection) -> list[Item]:
    """The facts that it cites or once cited, the newest first. They may need a line again."""
    ids = db.scalars(_OPEN.where(facts.c.item_id.in_(profile.facts_ever_cited(db)))).all()
    return sorted(load_items(db, ids).values(), key=lambda fact: -fact.id)


def _read_through(db: Connection, *statuses: str) -> int:
    furthest = select(func.max(nights.c.read_through)).where(nights.c.status.in_(statuses))
    return db.scalar(furthest) or 0


def _news(after: int) -> Select:
    """Every change that is not consolidation's own adds a fact, or comes with one that does."""
    return (
        select(revisions.c.id, revisions.c.fact_id)
        .select_from(revisions.join(runs).join(items, items.c.id == revisions.c.fact_id))
        .where(revisions.c.id > after, revisions.c.action == "add", ~revisions.c.undone)
        .where(items.c.audience == PRIVATE, items.c.text.is_not(None))
        .order_by(revisions.c.id)
    )
