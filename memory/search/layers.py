"""What a hit has to say for itself beyond its text, which depends on its layer of memory."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from ..record.items import Item, derived_from


@dataclass
class Layered:
    sources: list[int]
    says: list[int]
    """Two hits that share one of these say the same thing, and only the first gets the budget."""
    details: dict[str, Any] = field(default_factory=dict)


def describe(db: Connection, found: Collection[Item]) -> dict[int, Layered]:
    sources = derived_from(db, [item.id for item in found if item.kind != "message"])
    return {item.id: Layered(sources.get(item.id, [item.id]), [item.id]) for item in found}
