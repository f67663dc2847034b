"""The candidates with the talk around them, as columns in the order in which it was said."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Connection, bindparam, case, select, type_coerce

from ...record.details import StoredDetail
from ...record.items import Kind, Role
from ...record.schema import items
from .sieve import CompiledScope

Column = NDArray[Any]

REACH = 4
"""How many messages on either side of a candidate are read."""
SAME_SITTING_SECONDS = 3 * 3600


class Said(NamedTuple):
    id: int
    kind: Kind
    text: str
    tokens: int
    speaker: str | None
    role: Role | None
    thread_id: int | None
    position: int | None
    microseconds: int
    detail: StoredDetail | None


_seed = items.alias("seed")
_AROUND = (
    select(items.c.id)
    .join_from(
        _seed,
        items,
        (items.c.thread_id == _seed.c.thread_id)
        & items.c.position.between(_seed.c.position - REACH, _seed.c.position + REACH),
    )
    .where(_seed.c.id.in_(bindparam("ids", expanding=True)))
    .distinct()
)
_SAID = select(
    *items.c[Said._fields[:-2]],
    type_coerce(items.c.time, BigInteger),
    case((items.c.kind != "message", items.c.detail)),
).where(items.c.id.in_(bindparam("ids", expanding=True)))


def ids_around(db: Connection, ids: Sequence[int]) -> list[int]:
    return list(db.scalars(_AROUND, {"ids": ids}).all())


class CandidateContext:
    def __init__(self, db: Connection, sieve: CompiledScope, ids: Sequence[int]) -> None:
        """Only what the scope permits is read, whichever arm's code the ids came from."""
        rows = db.execute(_SAID, {"ids": sieve.keep(db, ids)}).all()
        self.said = sorted(map(Said._make, rows), key=_place)
        self.ids = np.array([each.id for each in self.said], np.int64)
        self.times = np.array([each.microseconds / 1e6 for each in self.said])
        self.is_message = np.array([each.position is not None for each in self.said], bool)
        places = np.array([_place(each)[:2] for each in self.said], np.int64).reshape(-1, 2)
        self.threads = places[:, 0]
        follows = (np.diff(places, axis=0) == (0, 1)).all(axis=1) & self.is_message[:-1]
        follows &= np.abs(np.diff(self.times)) <= SAME_SITTING_SECONDS
        self._runs = np.cumsum(np.r_[0, ~follows])[: len(self.said)]

    def before(self, row: int) -> Said | None:
        return self.said[row - 1] if row and self._runs[row - 1] == self._runs[row] else None

    def shifted(self, values: Column, step: int, absent: float = 0.0) -> Column:
        """For each item, the value of the message `step` later in the same sitting."""
        rows = np.arange(len(self.said)) + step
        within = rows.clip(0, len(self.said) - 1)
        adjoins = (rows == within) & (self._runs[within] == self._runs)
        return np.where(adjoins, values[..., within], absent)

    def best_within(self, values: Column, before: int, after: int) -> Column:
        steps = range(-before, after + 1)
        return np.max([self.shifted(values, step, -np.inf) for step in steps], axis=0)


def _place(said: Said) -> tuple[int, int, int]:
    return said.thread_id or 0, said.position or 0, said.id
