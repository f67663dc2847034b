"""The log of changes to the graph, which a projection follows."""

import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, select

from .tables import graph_changes


class Position(NamedTuple):
    sequence: int = 0
    stamp: int = 0


_POSITIONS = select(graph_changes.c.sequence, graph_changes.c.stamp)
_LAST = _POSITIONS.order_by(graph_changes.c.sequence.desc()).limit(1)
_AT = _POSITIONS.where(graph_changes.c.sequence == bindparam("sequence"))


def note(db: Connection, column: Literal["item_id", "label_id"], ids: Iterable[int]) -> None:
    stamp = secrets.randbits(62)
    if rows := [{column: each, "stamp": stamp} for each in sorted(set(ids))]:
        db.execute(graph_changes.insert(), rows)


def last(db: Connection) -> Position:
    return Position(*db.execute(_LAST).first() or ())


def includes(db: Connection, position: Position) -> bool:
    """Whether this record has ever been at that position."""
    return Position(*db.execute(_AT, {"sequence": position.sequence}).first() or ()) == position
