"""Facts as the owner handles them: state, correct, remove or share one, or undo a change."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Row, select

from ...config.errors import InputError
from ...config.limits import FACT_CHARS, storable
from ...record import set_aside, withdrawal
from ...record.database import Record
from ...record.items import SELECT_ITEMS, Item, load_item, parse_id
from ...record.schema import facts, items, revisions, runs, sources
from ..entities import links
from . import history, policy
from .policy import Proposal

_CHANGE = re.compile(r"(run|r)(\d{1,18})")
_REVISIONS = select(revisions, runs.c.kind, runs.c.time).join(runs).order_by(revisions.c.id)

MOST_SHARED = 20


@dataclass(frozen=True)
class Revision:
    id: str
    run: str
    by: str
    """What made it: `remember`, `correct`, `restore`, `extract`, `night` or `profile`."""
    time: datetime
    action: str
    fact: str
    other: str | None
    """The source that confirmed the fact, or the fact that took its place."""
    undone: bool

    @classmethod
    def of(cls, row: Row, *, undone: bool = False) -> "Revision":
        other = row.other_id and str(row.other_id)
        ids = (f"r{row.id}", f"run{row.run_id}")
        return cls(
            *ids, row.kind, row.time, row.action, str(row.fact_id), other, undone or row.undone
        )


def wording_of(record: Record, text: str) -> bytes:
    return record.keyed_hash(" ".join(text.casefold().split()).rstrip(".。"))


def checked_fact(text: str) -> str:
    text = storable(text).strip()
    if not 0 < len(text) <= FACT_CHARS:
        raise InputError(
            f"A fact is 1 to {FACT_CHARS:,} characters. Import a longer text as a file."
        )
    return text


def holds_now() -> ColumnElement[bool]:
    return facts.c.valid_to.is_(None) | (facts.c.valid_to > datetime.now(UTC))


def revert(db: Connection, *which: ColumnElement[bool]) -> None:
    """Undo the revisions that meet the conditions, the latest first."""
    for row in reversed(db.execute(_REVISIONS.where(~revisions.c.undone, *which)).all()):
        _revert(db, row)


def revisions_of(db: Connection, fact_id: int) -> list[Revision]:
    touching = (revisions.c.fact_id == fact_id) | (revisions.c.other_id == fact_id)
    return [Revision.of(row) for row in db.execute(_REVISIONS.where(touching))]


class Facts:
    def __init__(self, record: Record) -> None:
        self._record = record

    def add(self, proposal: Proposal) -> int:
        """Store one fact at once. Unlike an extracted one, it fails aloud if it cannot replace."""
        with self._record.write() as db:
            replaced = [_holding_fact(db, fact_id) for fact_id in proposal.replaces]
            run_id = history.begin_run(db, "remember")
            fact_id = policy.apply(db, run_id, proposal, wording_of(self._record, proposal.text))
            for old in replaced:
                if not proposal.source and old.id == fact_id:
                    raise InputError(f"Fact {old.id} already says that.")
                if not proposal.source and old.time > proposal.valid_from:
                    raise InputError(
                        f"Fact {old.id} began on {old.time:%Y-%m-%d}, later than this one, so it "
                        "cannot be replaced by it. If it is wrong, correct it."
                    )
                if old.id != fact_id and policy.holding(db, old.id):
                    raise InputError(f"Only the owner's own words can replace fact {old.id}.")
            return fact_id

    def correct(self, fact_id: int, text: str) -> int:
        """Replace a fact that was never true with one that was, for the same stretch of time."""
        with self._record.write() as db:
            old = _fact(db, fact_id)
            valid_to, closed_by = history.ending(db, old.id)
            if valid_to == old.time:
                raise InputError(f"Fact {old.id} was already put right by {closed_by}.")
            if text == old.text:
                raise InputError(f"Fact {old.id} already says that.")
            # Ended first, or a fix of its capitals would count as a repeat of it.
            history.set_end(db, old.id, old.time, None)
            run_id = history.begin_run(db, "correct")
            proposal = Proposal(text, "owner", old.time)
            new = load_item(db, policy.apply(db, run_id, proposal, wording_of(self._record, text)))
            if valid_to:
                history.set_end(db, new.id, valid_to, closed_by)
            policy.end(db, run_id, old, new, was_wrong=True)
            return new.id

    def remove(self, fact_id: int) -> None:
        """Take a fact out of recall, with all its revisions. One that it had ended holds again."""
        with self._record.write() as db:
            _remove(db, _fact(db, fact_id).id)

    def restore(self, fact_id: int) -> None:
        """Bring back a fact that was removed or undone, with its sources and what it had ended."""
        with self._record.write() as db:
            wording = wording_of(self._record, load_item(db, fact_id).text or "")
            same = select(facts.c.item_id).where(facts.c.wording == wording, holds_now())
            if known := db.scalar(same):
                raise InputError(f"Fact {known} already says that.")
            if not set_aside.restore(db, fact_id, "fact"):
                raise InputError(f"{fact_id} is not a removed fact whose source still stands.")
            run_id = history.begin_run(db, "restore")
            history.note(db, run_id, "add", fact_id)
            for old in db.execute(select(facts).where(facts.c.closed_by == fact_id)).all():
                was_wrong = old.valid_to == load_item(db, old.item_id).time
                history.note(db, run_id, "correct" if was_wrong else "close", old.item_id, fact_id)

    def ids(self, limit: int, *, past: bool = False) -> list[int]:
        """The facts' ids, most recently learned first."""
        query = select(facts.c.item_id).order_by(facts.c.item_id.desc()).limit(limit)
        with self._record.read() as db:
            return list(db.scalars(query if past else query.where(holds_now())))

    def undo(self, reference: str) -> list[Revision]:
        """Revert a revision (`r7`), a whole run (`run3`), or a fact's latest revision (its id)."""
        with self._record.write() as db:
            pending = _REVISIONS.where(~revisions.c.undone)
            match = _CHANGE.fullmatch(reference.strip().lower())
            if match:
                column = revisions.c.run_id if match[1] == "run" else revisions.c.id
                rows = db.execute(pending.where(column == int(match[2]))).all()
            else:
                own = revisions.c.fact_id == _fact(db, parse_id(reference)).id
                rows = db.execute(pending.where(own)).all()[-1:]
            if not rows:
                raise InputError(
                    f"There is nothing to undo under {reference!r}. See `everthread why`."
                )
            for row in reversed(rows):
                _revert(db, row)
            if match and match[1] == "run":
                links.undo_merges(db, int(match[2]))
            return [Revision.of(row, undone=True) for row in rows]


def _revert(db: Connection, revision: Row) -> None:
    fact_id, other_id = revision.fact_id, revision.other_id
    db.execute(revisions.update().where(revisions.c.id == revision.id).values(undone=True))
    if not (fact := db.execute(select(facts).where(facts.c.item_id == fact_id)).first()):
        return  # It has been withdrawn since, or it is a line of the profile.
    if revision.action == "add":
        _remove(db, fact_id)
    elif revision.action == "confirm":
        db.execute(
            sources.delete().where(sources.c.item_id == fact_id, sources.c.source_id == other_id)
        )
        history.mark_outdated_sources(db, [other_id])
    elif revision.action == "split" and db.scalar(select(facts).filter_by(item_id=other_id)):
        stated_in = history.source_ids(db, fact_id)
        history.hand_over(db, fact_id, other_id, stated_in)
        history.set_start(db, other_id, load_item(db, fact_id).time)
        withdrawal.retire(db, [fact_id])
        history.mark_outdated_sources(db, stated_in)
    elif revision.action != "conflict" and fact.closed_by == other_id:
        # A corrected fact that had ended by then gets that ending back.
        ending = history.ending(db, other_id) if revision.action == "correct" else (None, None)
        history.set_end(db, fact_id, *ending)
        if revision.action == "close":
            _end_as_before(db, fact_id)


def _remove(db: Connection, fact_id: int) -> None:
    set_aside.take_out(db, [fact_id], ())
    resting = (revisions.c.fact_id == fact_id) | (revisions.c.other_id == fact_id)
    db.execute(revisions.update().where(resting).values(undone=True))


def _end_as_before(db: Connection, fact_id: int) -> None:
    """Give a fact back to the successor that it had before another was put between them."""
    closes = select(revisions.c.other_id).join(facts, facts.c.item_id == revisions.c.other_id)
    closes = closes.where(
        revisions.c.fact_id == fact_id, revisions.c.action == "close", ~revisions.c.undone
    )
    if successor_id := db.scalar(closes.order_by(revisions.c.id.desc()).limit(1)):
        fact, successor = load_item(db, fact_id), load_item(db, successor_id)
        history.set_end(db, fact_id, policy.end_time(db, fact, successor), successor_id)


def _fact(db: Connection, fact_id: int) -> Item:
    if not db.scalar(select(facts.c.item_id).where(facts.c.item_id == fact_id)):
        raise InputError(f"{fact_id} is not the id of a fact. See `everthread facts`.")
    return load_item(db, fact_id)


def _holding_fact(db: Connection, fact_id: int) -> Item:
    if not (fact := policy.holding(db, _fact(db, fact_id).id)):
        raise InputError(f"Fact {fact_id} has already ended. `everthread why {fact_id}` shows how.")
    return fact


def shared_facts(db: Connection) -> list[Item]:
    """The facts that the web reader may know, oldest first. A successor inherits no mark."""
    query = SELECT_ITEMS.join(facts, facts.c.item_id == items.c.id).where(
        facts.c.shareable, holds_now(), items.c.text.is_not(None), ~items.c.replaced
    )
    return [Item(*row) for row in db.execute(query.order_by(items.c.id))]


def set_shared(db: Connection, fact_id: int, shared: bool) -> None:
    this = facts.c.item_id == _fact(db, fact_id).id
    if shared and not db.scalar(select(holds_now()).where(this)):
        raise InputError(f"Fact {fact_id} has ended, so it cannot be shared.")
    if shared and sum(fact.id != fact_id for fact in shared_facts(db)) >= MOST_SHARED:
        raise InputError(f"At most {MOST_SHARED} facts can be shared. Stop sharing one first.")
    db.execute(facts.update().where(this).values(shareable=shared))
