"""The one way in which items enter the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, select

from ..config.limits import storable
from ..models.tokens import count_tokens
from .details import Detail
from .items import PRIVATE, Item, Kind, Origin, Role, derived_from, link_sources
from .projections import projections_of
from .schema import items
from .withdrawal import mark_changed

_NEVER_SEARCHED: tuple[Kind, ...] = (
    *("profile", "note", "proposal", "personality", "schedule"),
    *("tool_call", "tool_result", "enclosure", "guide", "pin"),
)
LAST_ID = select(func.coalesce(func.max(items.c.id), 0))


@dataclass(slots=True)
class Draft:
    """An item that has no id yet."""

    kind: Kind
    text: str
    origin: Origin
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    role: Role | None = None
    speaker: str | None = None
    thread_id: int | None = None
    audience: str = PRIVATE
    external_id: str | None = None
    import_key: bytes | None = None
    fingerprint: bytes | None = None
    detail: Detail | None = None
    derived_from: Sequence[int] = ()
    recalled: Sequence[int] = ()
    searched: bool = True
    """Whether recall may find it, if it is of a kind that recall finds."""
    mined: bool = True
    """Whether facts may be drawn from it, if it is of a kind that they are drawn from."""
    tainted: bool | None = None
    """Whether untrusted text was in view. A model's text is trusted only if this is False."""


def store(
    db: Connection,
    drafts: Sequence[Draft],
    chain: tuple[int | None, int] | None = None,
    *,
    heads: Mapping[int, tuple[int | None, int]] | None = None,
) -> list[int]:
    """Insert the drafts and tell the projections. Their vectors follow later.

    With `chain`, a parent's id and position, each draft becomes the child of the one before.
    `heads` gives the same for each of several threads.
    """
    # Rows are never deleted and writers take turns, so the next ids are known in advance.
    first = db.execute(LAST_ID).scalar_one() + 1
    ids = list(range(first, first + len(drafts)))
    rows = [_row(item_id, draft) for item_id, draft in zip(ids, drafts, strict=True)]
    ends = dict(heads or {})
    if chain or heads:
        for row in rows:
            parent_id, position = ends.get(row["thread_id"]) or chain or (None, 0)
            row.update(parent_id=parent_id, position=position + 1)
            ends[row["thread_id"]] = row["id"], position + 1
    db.execute(items.insert(), rows)
    searched = [(row["id"], row["text"]) for row in rows if row["space"] is not None]
    mined = [row for row, draft in zip(rows, drafts, strict=True) if draft.mined]
    for projection in projections_of(db):
        projection.index(db, searched)
        projection.add(db, mined)
    for item_id, draft in zip(ids, drafts, strict=True):
        link_sources(db, item_id, draft.derived_from, derived=True)
        link_sources(db, item_id, draft.recalled, derived=False)
    return ids


def revise(db: Connection, item_id: int, draft: Draft) -> None:
    """Put the draft in an item's place. It keeps its id, its sources and what was made of it."""
    own = items.c.id == item_id
    text, space, stored = db.execute(
        select(items.c.text, items.c.space, items.c.detail).where(own)
    ).one()
    if text is None:  # It was erased while the draft was being written.
        return
    detail = draft.detail or Detail()
    row = _row(item_id, replace(draft, detail=detail.replacing(stored)))
    db.execute(items.update().where(own), row)
    for projection in projections_of(db):
        if space is not None:
            projection.unindex(db, [(item_id, text)])
        if row["space"] is not None:
            projection.index(db, [(item_id, row["text"])])
    linked = derived_from(db, [item_id]).get(item_id, ())
    link_sources(db, item_id, set(draft.derived_from).difference(linked), derived=True)
    mark_changed(db)


def set_detail(db: Connection, item_id: int, detail: Detail) -> None:
    db.execute(items.update().where(items.c.id == item_id).values(detail=detail.stored()))


def rewrite(db: Connection, item: Item, text: str) -> None:
    """Give an item another text, and change nothing else about it."""
    own = items.c.id == item.id
    db.execute(items.update().where(own).values(text=text, tokens=count_tokens(text)))
    if db.scalar(select(items.c.space).where(own)) is not None:
        db.execute(items.update().where(own).values(space=""))
        for projection in projections_of(db):
            projection.unindex(db, [(item.id, item.text or "")])
            projection.index(db, [(item.id, text)])
    mark_changed(db)


def set_searched(db: Connection, item: Item, *, searched: bool) -> None:
    """Let recall find an item that has its text, or no longer."""
    own = items.c.id == item.id
    if searched == (db.scalar(select(items.c.space).where(own)) is not None):
        return
    for projection in projections_of(db):
        change = projection.index if searched else projection.unindex
        change(db, [(item.id, item.text or "")])
    db.execute(items.update().where(own).values(space="" if searched else None))
    mark_changed(db)


def _row(item_id: int, draft: Draft) -> dict[str, Any]:
    text = storable(draft.text)
    return {
        "id": item_id,
        "kind": draft.kind,
        "text": text,
        "tokens": count_tokens(text),
        "origin": draft.origin,
        "time": draft.time,
        "role": draft.role,
        "speaker": draft.speaker,
        "thread_id": draft.thread_id,
        "audience": draft.audience,
        "external_id": draft.external_id,
        "import_key": draft.import_key,
        "fingerprint": draft.fingerprint,
        "detail": draft.detail and draft.detail.stored(),
        "tainted": draft.tainted,
        "replaced": False,
        "space": "" if draft.searched and draft.kind not in _NEVER_SEARCHED else None,
    }
