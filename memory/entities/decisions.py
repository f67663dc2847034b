"""What was decided about pairs of labels, and the entities that follow from it."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, select

from ...record.database import in_batches
from . import changes, labels, tables
from .tables import pairs

Reason = Literal["name", "only fit", "alias", "meaning", "model", "owner", "waiting"]


class Decision(NamedTuple):
    low_id: int
    high_id: int
    same: bool | None
    reason: Reason
    run_id: int | None

    def other(self, label_id: int) -> int:
        return self.low_id + self.high_id - label_id


_IDS = bindparam("ids", expanding=True)
_ABOUT = select(pairs).where(pairs.c.low_id.in_(_IDS) | pairs.c.high_id.in_(_IDS))
_DELETE = pairs.delete().where(
    pairs.c.low_id == bindparam("low"), pairs.c.high_id == bindparam("high")
)
_MOVE = tables.labels.update().where(tables.labels.c.id == bindparam("label"))


def about(db: Connection, label_ids: Collection[int]) -> list[Decision]:
    batches = in_batches(list(label_ids))
    return [Decision(*row) for batch in batches for row in db.execute(_ABOUT, {"ids": batch})]


def between(db: Connection, ours: Collection[int], theirs: Collection[int]) -> list[Decision]:
    return [
        each
        for each in about(db, ours)
        if (each.low_id in ours and each.high_id in theirs)
        or (each.low_id in theirs and each.high_id in ours)
    ]


def waiting(db: Connection, limit: int) -> list[Decision]:
    query = select(pairs).where(pairs.c.reason == "waiting").limit(limit)
    return [Decision(*row) for row in db.execute(query)]


def decide(
    db: Connection, one: int, other: int, same: bool | None, reason: Reason, run_id: int | None
) -> None:
    """Replaces any earlier decision about the two labels."""
    low, high = sorted((one, other))
    replaced = db.execute(_DELETE, {"low": low, "high": high}).rowcount
    db.execute(pairs.insert(), Decision(low, high, same, reason, run_id)._asdict())
    if same or replaced:
        regroup(db, [low, high])


def retract(db: Connection, decisions: Collection[Decision]) -> None:
    if decisions:
        db.execute(_DELETE, [{"low": each.low_id, "high": each.high_id} for each in decisions])
        regroup(db, {label_id for each in decisions if each.same for label_id in each[:2]})


def regroup(db: Connection, label_ids: Collection[int]) -> None:
    """Work out anew which labels are one entity, among these and those beside them."""
    before = {label.id: label.entity_id for label in labels.beside(db, label_ids)}
    joins = (each[:2] for each in about(db, before) if each.same)
    moved = {
        key: new for key, new in _lowest_connected(before, joins).items() if new != before[key]
    }
    if moved:
        db.execute(_MOVE, [{"label": key, "entity_id": new} for key, new in moved.items()])
        changes.note(db, "label_id", moved)


def _lowest_connected(ids: Iterable[int], joins: Iterable[tuple[int, int]]) -> dict[int, int]:
    parent = {each: each for each in ids}

    def lowest(each: int) -> int:
        while parent[each] != each:
            parent[each] = parent[parent[each]]
            each = parent[each]
        return each

    for one, other in joins:
        low, high = sorted((lowest(one), lowest(other)))
        parent[high] = low
    return {each: lowest(each) for each in parent}
