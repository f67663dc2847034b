"""How the layers above keep their own tables in step with the items."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

IdAndText = tuple[int, str]
SavedState = dict[str, Any]
"""What it takes to bring a retired item back, as JSON. Each projection has keys of its own.

Only the key `names` may hold words, since erasure drops no other.
"""


class Projection:
    """Data that follows the items. It is told of each change, in that change's transaction."""

    def add(self, db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        """These rows of `items` are new, and may be learned from."""

    def index(self, db: Connection, texts: Sequence[IdAndText]) -> None:
        """Recall is to find these texts."""

    def unindex(self, db: Connection, texts: Sequence[IdAndText]) -> None:
        """Recall is no longer to find these texts."""

    def withdraw(self, db: Connection, ids: Sequence[int], *, erasing: bool) -> None:
        """These items are about to be retired or erased."""

    def after_erase(self, db: Connection) -> None:
        """Some items have just become tombstones."""

    def save(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        """Add to each item's state what `withdraw` is about to take."""

    def restore(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        """These items are back, the oldest first, with what `save` kept."""

    def count_reminders(self, db: Connection, ids: Collection[int]) -> int:
        """How many of these items are schedules that are yet to fire."""
        return 0

    def destination(self, db: Connection, schedule_id: int) -> tuple[str, str] | None:
        """The thread and the channel to which a schedule's runs report."""
        return None


def projections_of(db: Connection) -> Sequence[Projection]:
    """Those of the record that this transaction belongs to."""
    if not (found := db.info.get("projections")):
        raise RuntimeError(
            "This record was opened without projections, so its items are read-only."
        )
    return found
