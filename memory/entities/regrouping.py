"""The owner's latest merges and splits, kept so that each can be undone. They hold ids only."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...record.database import get_property, set_property
from . import labels, merging
from .merging import Decision
from .tables import pairs

_PROPERTY, _KEPT = "entity_regroupings", 100

RegroupingKind = Literal["merge", "split"]


@dataclass(frozen=True)
class Regrouping:
    """One merge or split, as the decisions that it made and those that it set aside."""

    number: int
    kind: RegroupingKind
    made: list[Decision]
    replaced: list[Decision]


@dataclass
class _Journal:
    count: int
    kept: list[Regrouping]


@contextmanager
def recording(db: Connection, kind: RegroupingKind) -> Iterator[set[Decision]]:
    """Note what the block decides. It is given the decisions that an undo will restore."""
    before = _decisions(db)
    yield before
    after, journal = _decisions(db), _read(db)
    journal.count += 1
    journal.kept.append(Regrouping(journal.count, kind, [*after - before], [*before - after]))
    _write(db, journal)


def latest(db: Connection, label_ids: Collection[int]) -> Regrouping | None:
    """The newest one that decided something about these labels."""
    for each in reversed(_read(db).kept):
        if any(made.low_id in label_ids or made.high_id in label_ids for made in each.made):
            return each
    return None


def undo(db: Connection, number: int) -> None:
    journal = _read(db)
    if not (undone := next((each for each in journal.kept if each.number == number), None)):
        raise InputError("That has been undone already.")
    now = _decisions(db)
    merging.retract(db, now.intersection(undone.made))
    decided_since = {each[:2] for each in now.difference(undone.made)}
    # A label goes when all that named it is erased.
    left = labels.by_id(db, {key for each in undone.replaced for key in each[:2]})
    for each in undone.replaced:
        if each.low_id in left and each.high_id in left and each[:2] not in decided_since:
            merging.decide(db, *each)
    journal.kept.remove(undone)
    _write(db, journal)


def _decisions(db: Connection) -> set[Decision]:
    return {Decision(*row) for row in db.execute(select(pairs))}


def _read(db: Connection) -> _Journal:
    stored = get_property(db, _PROPERTY)
    return TypeAdapter(_Journal).validate_json(stored) if stored else _Journal(0, [])


def _write(db: Connection, journal: _Journal) -> None:
    del journal.kept[:-_KEPT]
    set_property(db, _PROPERTY, TypeAdapter(_Journal).dump_json(journal).decode())
