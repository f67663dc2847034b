"""A branch is the path through the message tree from its root to one message."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import ColumnElement, Connection, and_, bindparam, false, or_, select

from .items import SELECT_ITEMS, Item
from .schema import items

_PLACE = select(items.c.thread_id, items.c.position).where(items.c.id == bindparam("id"))
_IN_THREAD = (items.c.thread_id == bindparam("thread"), ~items.c.replaced)
_FIRST = (
    select(items.c.parent_id, items.c.position)
    .where(*_IN_THREAD, items.c.position > 0)
    .order_by(items.c.position)
    .limit(1)
)
_BETWEEN = SELECT_ITEMS.where(
    *_IN_THREAD, items.c.position.between(bindparam("low"), bindparam("high"))
).order_by(items.c.position)


@dataclass(frozen=True)
class BranchSegment:
    """A run of the branch that one thread holds. A thread's live messages form a single line."""

    thread_id: int
    first: int
    last: int


@dataclass(frozen=True)
class Branch:
    segments: tuple[BranchSegment, ...]
    """Newest first; more than one for a fork."""

    @classmethod
    def ending_at(cls, db: Connection, message_id: int | None) -> Self:
        segments = []
        while message_id is not None:
            thread_id, last = db.execute(_PLACE, {"id": message_id}).one()
            message_id, first = db.execute(_FIRST, {"thread": thread_id}).first() or (None, 1)
            segments.append(BranchSegment(thread_id, first, last))
        return cls(tuple(segments))

    @property
    def length(self) -> int:
        return self.segments[0].last if self.segments else 0

    def holds(self, thread_id: int | None, position: int | None) -> bool:
        return position is not None and any(
            each.thread_id == thread_id and position <= each.last for each in self.segments
        )

    def condition(self, after: int = 0) -> ColumnElement[bool]:
        """True of the items that are this branch's messages past position `after`."""
        parts = (
            and_(
                items.c.thread_id == each.thread_id,
                items.c.position.between(after + 1, each.last),
            )
            for each in self.segments
        )
        return and_(or_(false(), *parts), ~items.c.replaced)

    def messages(self, db: Connection, after: int, through: int) -> list[Item]:
        """The messages at positions `after` + 1 to `through`, oldest first, with tombstones."""
        found: list[Item] = []
        for each in reversed(self.segments):
            low, high = max(after + 1, each.first), min(through, each.last)
            if low <= high:
                rows = db.execute(_BETWEEN, {"thread": each.thread_id, "low": low, "high": high})
                found.extend(Item(*row) for row in rows)
        return found
