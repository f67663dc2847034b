"""A scope, prepared once for the dozen times that one search consults it."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from ...record.database import in_batches
from ...record.schema import items
from .scope import Scope


class CompiledScope:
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
