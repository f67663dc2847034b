"""What a hit has to say for itself beyond its text, which depends on its layer of memory."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, select

from ...record.database import in_batches
from ...record.details import Citation, PortraitDetail
from ...record.items import Item, derived_from
from ...record.schema import facts


@dataclass(frozen=True, kw_only=True)
class _Shown(Citation, PortraitDetail):
    """What `Hit.details` shows of an item's detail, whatever its kind."""

    title: str | None = None
    shelf: str | None = None
    path: str | None = None


@dataclass
class Layered:
    sources: list[int]
    says: list[int]
    """Two hits that share one of these say the same thing, and only the first gets the budget."""
    details: dict[str, Any]


def describe(db: Connection, found: Collection[Item]) -> dict[int, Layered]:
    sources = derived_from(db, [item.id for item in found if item.kind != "message"])
    fact_ids = [item.id for item in found if item.kind == "fact"]
    validity = {
        row.item_id: row
        for batch in in_batches(fact_ids)
        for row in db.execute(select(facts).where(facts.c.item_id.in_(batch)))
    }
    facts_of: dict[int, list[int]] = {}
    for fact_id in fact_ids:
        for source_id in sources.get(fact_id, ()):
            facts_of.setdefault(source_id, []).append(fact_id)
    described = {}
    for item in found:
        details = replace(_Shown.of(item.detail), until=None).known() if item.detail else {}
        if row := validity.get(item.id):
            successor = row.closed_by and str(row.closed_by)
            details |= {
                "valid_from": item.time,
                "valid_to": row.valid_to,
                "known": row.known,
                "replaced_by": successor,
                "shared": bool(row.shareable),
            }
        # A fact overlaps with its source, but not with that source's other facts.
        twins = facts_of.get(item.id, [])
        own = [item.id] if item.kind in ("message", "document") else []
        described[item.id] = Layered(sources.get(item.id, own), [item.id, *twins], details)
    return described
