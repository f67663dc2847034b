"""What a model proposed to remember and was refused, kept with the reason for the owner to see."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from ...config.errors import InputError
from ...config.limits import FACT_CHARS, storable
from ...record.details import Detail
from ...record.items import (
    SELECT_ITEMS,
    FeatureKind,
    Item,
    derived_from,
    linked_to,
    load_item,
    load_items,
)
from ...record.schema import items
from ...record.storing import Draft, store
from .tables import refusals

_KIND = FeatureKind("refusal")
_OPEN = (
    SELECT_ITEMS.join(refusals, refusals.c.item_id == items.c.id)
    .where(items.c.text.is_not(None), ~items.c.replaced)
    .order_by(refusals.c.item_id.desc())
)


@dataclass(frozen=True)
class Refusal:
    """A proposed sentence that was not stored."""

    text: str
    reason: str
    """One sentence, for the owner."""
    sources: Sequence[Item]
    """What it was drawn from. It is erased, or set aside, with any of them."""
    is_doubt: bool = False
    """Whether it may well be true, so that the owner is asked."""
    pin: str = ""
    """How it is to be pinned if the owner accepts it."""


@dataclass(frozen=True, kw_only=True)
class RefusalDetail(Detail):
    """Of a `refusal`."""

    reason: str = ""
    pin: str = ""


@dataclass(frozen=True)
class RefusedFact:
    """A refusal, as the owner sees it."""

    id: str
    text: str
    reason: str
    time: datetime
    sources: list[str]

    @property
    def source_note(self) -> str:
        return f"From {', '.join(f'#{key}' for key in self.sources[:3])}."

    def __str__(self) -> str:
        return f"#{self.id} {self.text}\n    {self.reason} {self.source_note}"


def keep(db: Connection, refusal: Refusal) -> None:
    """Add it to the owner's list, unless the same words from the same source have been there."""
    text, source_ids = _as_stored(refusal.text), [each.id for each in refusal.sources]
    if not text or _earlier(db, text, source_ids):
        return
    # No check has passed it, so it is never trusted, and no search finds it.
    detail = RefusalDetail(reason=refusal.reason, pin=refusal.pin)
    draft = Draft(
        _KIND, text, "agent", detail=detail, derived_from=source_ids, searched=False, tainted=True
    )
    (item_id,) = store(db, [draft])
    db.execute(refusals.insert(), {"item_id": item_id, "is_doubt": refusal.is_doubt})


def close_mended(db: Connection, text: str, source: Item) -> None:
    """Take a sentence off the list, now that it has been stored after all."""
    mended = _earlier(db, _as_stored(text), [source.id])
    db.execute(refusals.delete().where(refusals.c.item_id.in_(mended)))


def listed(db: Connection, limit: int, *, doubts_only: bool = False) -> list[RefusedFact]:
    """Those that the owner has not answered, the newest first."""
    query = _OPEN.where(refusals.c.is_doubt) if doubts_only else _OPEN
    found = [Item(*row) for row in db.execute(query.limit(limit))]
    sources = derived_from(db, [each.id for each in found])
    return [
        RefusedFact(
            str(each.id),
            each.text or "",
            RefusalDetail.of(each.detail).reason,
            each.time,
            [str(key) for key in sorted(sources.get(each.id, ()))],
        )
        for each in found
    ]


def close(db: Connection, item_id: int) -> Item:
    """Take one off the list, and return it."""
    if not (row := db.execute(_OPEN.where(items.c.id == item_id)).first()):
        raise InputError(f"Nothing refused has the id {item_id}. See `everthread refused`.")
    db.execute(refusals.delete().where(refusals.c.item_id == item_id))
    return Item(*row)


def reopen(db: Connection, item_id: int) -> None:
    """Put one back on the list. The owner is not asked about it again."""
    item = load_item(db, item_id)
    if item.kind != _KIND or item.text is None or item.replaced:
        raise InputError(f"Nothing refused has the id {item_id}.")
    db.execute(refusals.delete().where(refusals.c.item_id == item_id))
    db.execute(refusals.insert(), {"item_id": item_id, "is_doubt": False})


def _as_stored(text: str) -> str:
    return storable(text).strip()[:FACT_CHARS]


def _earlier(db: Connection, text: str, source_ids: Sequence[int]) -> list[int]:
    drawn = list(linked_to(db, source_ids, derived=True))
    found = load_items(db, drawn).values()
    return [each.id for each in found if (each.kind, each.text) == (_KIND, text)]
