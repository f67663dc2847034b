"""What a search may return, and the SQL that enforces it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, bindparam, select

from ...record.branches import Branch
from ...record.database import in_batches
from ...record.items import PRIVATE
from ...record.schema import facts, items, observations, table_of_kind


@dataclass(frozen=True)
class Scope:
    """What a search may return. Times are POSIX timestamps, so that a checkpoint can hold it."""

    audience: str = PRIVATE
    since: float | None = None
    until: float | None = None
    as_of: float | None = None
    """Leaves out the facts that had ended by then."""
    stored_before: int | None = None
    """Leaves out this item and all that was stored after it, whatever their dates."""
    kind: str | None = None
    head: int | None = None
    window_after: int = 0
    """The branch that ends at `head` is in the prompt past this position, so it is left out."""
    log: list[int] = field(default_factory=list)
    """Parts of the observation log that are in the prompt, and so left out."""

    @property
    def is_shelf(self) -> bool:
        return self.kind == "episode"

    def conditions(self, db: Connection) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = [items.c.space.is_not(None)]
        if self.audience != PRIVATE:  # The owner may read what a group said, never the reverse.
            conditions.append(items.c.audience == self.audience)
        if self.since is not None:
            conditions.append(items.c.time >= datetime.fromtimestamp(self.since, UTC))
        if self.until is not None:
            conditions.append(items.c.time <= datetime.fromtimestamp(self.until, UTC))
        if self.stored_before is not None:
            conditions.append(items.c.id < self.stored_before)
        if self.kind and (listed := table_of_kind(self.kind)) is not None:
            # By ids, which spares a walk through all items.
            conditions.append(items.c.id.in_(select(listed.c.item_id)))
        elif self.kind:
            conditions.append(items.c.kind == self.kind)
        # A fact that ended as it began was corrected: it never held.
        ended = facts.c.valid_to <= items.c.time
        if self.as_of is not None:
            ended |= facts.c.valid_to <= datetime.fromtimestamp(self.as_of, UTC)
        conditions.append(
            ~select(facts.c.item_id).where(facts.c.item_id == items.c.id, ended).exists()
        )
        if self.head is not None:
            shown = Branch.ending_at(db, self.head).condition(self.window_after)
            conditions.append(items.c.position.is_(None) | ~shown)
        if self.log:
            logged = (observations.c.item_id == items.c.id, observations.c.part_id.in_(self.log))
            conditions.append(~select(observations.c.item_id).where(*logged).exists())
        return conditions


class CompiledScope:
    """A scope's SQL, built once for the dozen times that one search consults it."""

    def __init__(self, db: Connection, scope: Scope) -> None:
        self.conditions = scope.conditions(db)
        among = items.c.id.in_(bindparam("ids", expanding=True))
        self._permitted = select(items.c.id).where(*self.conditions, among)

    def keep(self, db: Connection, ids: Sequence[int]) -> list[int]:
        """Those of `ids` that the scope permits, in the same order."""
        allowed: set[int] = set()
        for batch in in_batches(ids):
            allowed.update(db.scalars(self._permitted, {"ids": batch}).all())
        return list(filter(allowed.__contains__, ids))

    def permits_any(self, db: Connection) -> bool:
        return db.scalar(select(items.c.id).where(*self.conditions).limit(1)) is not None
