"""What consolidation has not read yet, and when it is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cache

from sqlalchemy import BindParameter, Connection, Select, bindparam, func, select

from ...memory.batches import skipping
from ...memory.facts import history
from ...memory.facts.backlog import BACKLOG_JOB, NIGHT_JOB
from ...record.database import get_property, select_in, set_property
from ...record.items import PRIVATE, Item, load_items
from ...record.schema import facts, items, revisions, runs
from . import profile
from .tables import nights, proposals

FACTS_A_RUN = 40

# A fact that is still being talked about may yet be put right.
_SETTLING = timedelta(minutes=30)
_OPEN = select(facts.c.item_id).join(items, items.c.id == facts.c.item_id)
_OPEN = _OPEN.where(facts.c.valid_to.is_(None), items.c.audience == PRIVATE)


@dataclass(frozen=True)
class FactPage:
    facts: list[Item]
    through: int
    """The revision through which they go."""
    revisions: dict[int, int]
    """For each fact, the revision through which the page goes up to it."""

    def through_part(self, part: Sequence[Item]) -> int:
        return self.through if part[-1] is self.facts[-1] else self.revisions[part[-1].id]


def oldest(db: Connection) -> datetime | None:
    """When the oldest news came. None if there is none."""
    return _oldest_in_turn(db) or db.scalar(_deferred().with_only_columns(func.min(facts.c.known)))


def defer_backlog(db: Connection) -> None:
    """Put all but a page of an import's facts behind those from talk, which would wait weeks."""
    mined = _news(_read_through(db, "kept", "rolled back")).where(runs.c.kind == BACKLOG_JOB)
    skipping.defer(db, NIGHT_JOB, [row.fact_id for row in db.execute(mined.offset(FACTS_A_RUN))])


def reread_refused_once(db: Connection) -> None:
    """Read again the facts of what was refused before a model reviewed the proposals."""
    if not get_property(db, "night_reviewed"):
        lost = select(proposals.c.about).where(proposals.c.status.in_(["rejected", "rolled back"]))
        ids = {key for about in db.scalars(lost) for key in about}
        rows = select_in(db, _OPEN.where(~skipping.is_aside(NIGHT_JOB)), facts.c.item_id, ids)
        skipping.defer(db, NIGHT_JOB, [row.item_id for row in rows])
        set_property(db, "night_reviewed", "1")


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


def next_page(db: Connection, tokens: int) -> FactPage:
    """New facts or, if there are none, deferred ones. A run that was rolled back is reread."""
    if not _oldest_in_turn(db):
        ids = db.scalars(_deferred().order_by(items.c.time.desc()).limit(FACTS_A_RUN)).all()
        newest = sorted(load_items(db, ids).values(), key=lambda fact: fact.time, reverse=True)
        fitting = [fact for fact in newest[1:] if (tokens := tokens - fact.tokens - 15) >= 0]
        last = history.last_revision(db)
        return FactPage([*newest[:1], *fitting], last, dict.fromkeys(ids, last))
    rows = db.execute(_news(_read_through(db, "kept")).limit(FACTS_A_RUN)).all()
    ids = db.scalars(_OPEN.where(facts.c.item_id.in_([row.fact_id for row in rows]))).all()
    found, page, added, through = load_items(db, ids), {}, {}, history.last_revision(db)
    for row in rows:
        if fact := found.get(row.fact_id):
            if page and (tokens := tokens - fact.tokens - 15) < 0:
                break
            page[fact.id], added[fact.id] = fact, row.id
        through = row.id
    return FactPage(list(page.values()), through, added)


def around_the_profile(db: Connection) -> list[Item]:
    """The facts that it cites or once cited, the newest first. They may need a line again."""
    ids = db.scalars(_OPEN.where(facts.c.item_id.in_(profile.facts_ever_cited(db)))).all()
    found = skipping.fit_to_show(db, load_items(db, ids).values(), NIGHT_JOB)
    return sorted(found, key=lambda fact: -fact.id)


def _oldest_in_turn(db: Connection) -> datetime | None:
    return db.scalar(_first_time(), {"after": _read_through(db, "kept", "rolled back")})


@cache
def _first_time() -> Select:
    """Built once, since it is run after every turn."""
    return _news(bindparam("after")).with_only_columns(runs.c.time).limit(1)


@cache
def _deferred() -> Select:
    return _OPEN.where(items.c.id.in_(skipping.to_read_again(NIGHT_JOB)))


def _read_through(db: Connection, *statuses: str) -> int:
    furthest = select(func.max(nights.c.read_through)).where(nights.c.status.in_(statuses))
    return db.scalar(furthest) or 0


def _news(after: int | BindParameter[int]) -> Select:
    """Every change that is not consolidation's own adds a fact, or comes with one that does."""
    return (
        select(revisions.c.id, revisions.c.fact_id)
        .select_from(revisions.join(runs).join(items, items.c.id == revisions.c.fact_id))
        .where(revisions.c.id > after, revisions.c.action == "add", ~revisions.c.undone)
        .where(items.c.audience == PRIVATE, items.c.text.is_not(None))
        .where(~skipping.is_aside(NIGHT_JOB), items.c.id.not_in(skipping.to_read_again(NIGHT_JOB)))
        .order_by(revisions.c.id)
    )
