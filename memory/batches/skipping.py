"""The texts that background work passes over: those set aside, and imports without consent."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Select, select

from ...record.database import select_in
from ...record.items import Item
from ...record.schema import items
from .tables import set_aside, unmined

Cause = Literal["refused", "unusable", "error"]
State = Literal["suspect", "aside", "again"]
"""A suspect has failed too seldom to be set aside. `again` waits to be read out of its turn."""


@dataclass(frozen=True)
class TextRange:
    """Some characters of a long text."""

    start: int = 0
    stop: int | None = None


WHOLE = TextRange()
WITHHELD = select(unmined).where(unmined.c.item_id == items.c.id, ~unmined.c.permitted).exists()
"""True of an imported item that the owner has not agreed to have a model read."""
DECLINED = select(unmined).where(unmined.c.item_id == items.c.id, unmined.c.declined).exists()
"""True of one that they have said no to."""


def is_aside(*readers: str) -> ColumnElement[bool]:
    """True of an item that one of these readers has set aside."""
    return items.c.id.in_(_in_state("aside", readers))


def to_read_again(reader: str) -> Select:
    """The ids of the items that wait to be read out of their turn."""
    return _in_state("again", [reader])


def fit_to_show(db: Connection, texts: Iterable[Item], *readers: str) -> list[Item]:
    """Those that are not withheld, and that none of these readers has set aside."""
    texts = list(texts)
    query = select(items.c.id).where(WITHHELD | is_aside(*readers))
    unfit = {row.id for row in select_in(db, query, items.c.id, [item.id for item in texts])}
    return [item for item in texts if item.id not in unfit]


def states(
    db: Connection, reader: str, texts: Collection[Item], spans: Mapping[int, TextRange]
) -> dict[int, State]:
    """For each of the texts that has given this reader trouble, how it stands."""
    own = select(set_aside).where(set_aside.c.reader == reader)
    return {
        row.item_id: row.state
        for row in select_in(db, own, set_aside.c.item_id, [item.id for item in texts])
        if row.start == spans.get(row.item_id, WHOLE).start
    }


def count_failure(
    db: Connection, reader: str, item_id: int, span: TextRange, cause: Cause, allowed: int
) -> bool:
    """Note a failure on this text alone. True if that is more than `allowed`, and sets it aside."""
    own = _row(reader, item_id, span)
    before = db.execute(set_aside.delete().where(own).returning(set_aside)).first()
    failures = before.failures + 1 if before else 1
    state: State = "again" if before and before.state == "again" else "suspect"
    if failures > allowed:
        state = "aside"
    _insert(db, reader, item_id, span, state, cause, failures)
    return state == "aside"


def defer(db: Connection, reader: str, item_ids: Iterable[int]) -> None:
    """Have sound texts read later, out of their turn."""
    for item_id in item_ids:
        clear(db, reader, item_id, WHOLE)
        _insert(db, reader, item_id, WHOLE, "again", "", 0)


def clear(db: Connection, reader: str, item_id: int, span: TextRange) -> None:
    db.execute(set_aside.delete().where(_row(reader, item_id, span)))


def _insert(
    db: Connection,
    reader: str,
    item_id: int,
    span: TextRange,
    state: State,
    cause: str,
    failures: int,
) -> None:
    row = {"item_id": item_id, "reader": reader, "start": span.start, "stop": span.stop}
    standing = {"state": state, "cause": cause, "failures": failures, "time": datetime.now(UTC)}
    db.execute(set_aside.insert(), row | standing)


def _row(reader: str, item_id: int, span: TextRange) -> ColumnElement[bool]:
    own = (set_aside.c.reader == reader) & (set_aside.c.item_id == item_id)
    return own & (set_aside.c.start == span.start)


def _in_state(state: State, readers: Collection[str]) -> Select:
    rows = select(set_aside.c.item_id).where(set_aside.c.state == state)
    return rows.where(set_aside.c.reader.in_(readers))
