"""Candidates: fused from the arms' rankings, then read with the messages around them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Connection, bindparam, case, select, type_coerce

from ...record.details import StoredDetail
from ...record.items import Kind, Role
from ...record.schema import items
from .scope import CompiledScope

Rankings = dict[str, list[int]]

_RRF_K = 20

Column = NDArray[Any]

NEIGHBOURS = 4
"""How many messages on either side of a candidate are read."""
_SAME_SESSION_SECONDS = 3 * 3600

_seed = items.alias("seed")
_AROUND = (
    select(items.c.id)
    .join_from(
        _seed,
        items,
        (items.c.thread_id == _seed.c.thread_id)
        & items.c.position.between(_seed.c.position - NEIGHBOURS, _seed.c.position + NEIGHBOURS),
    )
    .where(_seed.c.id.in_(bindparam("ids", expanding=True)))
    .distinct()
)


@dataclass
class Candidate:
    """A ranked item, as plain data that a checkpoint can hold."""

    id: int
    arms: dict[str, int]
    """Its rank, from 1, in each arm that found it."""
    signals: dict[str, float]
    """What each signal adds to its score."""
    span: list[int]
    """Start and stop of the piece of its text that matches best."""
    twins: int = 0
    """How many other messages it stands for, which say nearly the same."""

    @property
    def score(self) -> float:
        return sum(self.signals.values())


def ranks_by_item(rankings: Rankings) -> dict[int, dict[str, int]]:
    """Each item's rank, from 1, in each arm that found it."""
    ranks: dict[int, dict[str, int]] = {}
    for arm, ids in sorted(rankings.items()):
        for rank, item_id in enumerate(ids, 1):
            ranks.setdefault(item_id, {}).setdefault(arm, rank)
    return ranks


def votes(ranks: Iterable[int]) -> float:
    """The sum of reciprocal ranks: 1 for a first place, and less for each later one."""
    return sum((_RRF_K + 1) / (_RRF_K + rank) for rank in ranks)


def fuse(rankings: Rankings, count: int) -> list[int]:
    """The best `count` ids of all the rankings, by reciprocal rank fusion."""
    ranks = ranks_by_item(rankings)
    return sorted(ranks, key=lambda key: (-votes(ranks[key].values()), -key))[:count]


class ContextItem(NamedTuple):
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


_CONTEXT_ITEMS = select(
    *items.c[ContextItem._fields[:-2]],
    type_coerce(items.c.time, BigInteger),
    case((items.c.kind != "message", items.c.detail)),
).where(items.c.id.in_(bindparam("ids", expanding=True)))


def ids_around(db: Connection, ids: Sequence[int]) -> list[int]:
    return list(db.scalars(_AROUND, {"ids": ids}).all())


class CandidateContext:
    """The candidates and the messages around them, as columns in conversation order."""

    def __init__(self, db: Connection, compiled_scope: CompiledScope, ids: Sequence[int]) -> None:
        # Only what the scope permits is read, whichever arm's code the ids came from.
        rows = db.execute(_CONTEXT_ITEMS, {"ids": compiled_scope.keep(db, ids)}).all()
        self.items = sorted(map(ContextItem._make, rows), key=_sort_key)
        self.ids = np.array([each.id for each in self.items], np.int64)
        self.times = np.array([each.microseconds / 1e6 for each in self.items])
        self.is_message = np.array([each.position is not None for each in self.items], bool)
        self.is_reply = np.array([each.role == "assistant" for each in self.items], bool)
        self.is_owners = np.array([each.role == "user" for each in self.items], bool)
        places = np.array([_sort_key(each)[:2] for each in self.items], np.int64).reshape(-1, 2)
        self.threads = places[:, 0]
        follows = (np.diff(places, axis=0) == (0, 1)).all(axis=1) & self.is_message[:-1]
        follows &= np.abs(np.diff(self.times)) <= _SAME_SESSION_SECONDS
        self._sessions = np.cumsum(np.r_[0, ~follows])[: len(self.items)]

    def before(self, row: int) -> ContextItem | None:
        return (
            self.items[row - 1] if row and self._sessions[row - 1] == self._sessions[row] else None
        )

    def shifted(self, values: Column, step: int, absent: float = 0.0) -> Column:
        """For each item, the value of the message `step` later in the same sitting."""
        rows = np.arange(len(self.items)) + step
        within = rows.clip(0, len(self.items) - 1)
        adjoins = (rows == within) & (self._sessions[within] == self._sessions)
        return np.where(adjoins, values[..., within], absent)

    def best_within(self, values: Column, before: int, after: int) -> Column:
        steps = range(-before, after + 1)
        return np.max([self.shifted(values, step, -np.inf) for step in steps], axis=0)


def _sort_key(item: ContextItem) -> tuple[int, int, int]:
    return item.thread_id or 0, item.position or 0, item.id
