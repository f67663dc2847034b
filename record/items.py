"""An item is one remembered text: a message, or something derived from messages."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal, NewType

from sqlalchemy import Column, Connection, Select, bindparam, select

from ..config.errors import InputError
from .database import in_batches, select_in
from .details import Citation, StoredDetail
from .schema import items, sources

BuiltInKind = Literal[
    "message",
    "observation",
    "fact",
    "entity",
    "document",
    "episode",
    "slice",
    "profile",
    "note",
    "personality",
    "tool_call",
    "tool_result",
    "enclosure",
    "guide",
    "schedule",
    "proposal",
    "pin",
]
FeatureKind = NewType("FeatureKind", str)
"""A kind that a feature declares itself, as `RECIPE = FeatureKind("recipe")`.

Recall finds it unless its draft says not to, and erasure searches all of its detail.
"""
Kind = BuiltInKind | FeatureKind
Role = Literal["user", "assistant", "other"]
Origin = Literal["owner", "agent", "other", "external"]

PRIVATE = "private"
BLANK = "[erased]"
"""Stands in a text for words that were erased from it."""
ORIGIN_OF_ROLE: dict[Role, Origin] = {"user": "owner", "assistant": "agent", "other": "other"}
TRUSTED_ORIGINS: tuple[Origin, ...] = ("owner", "agent")
_TYPED_KINDS: tuple[Kind, ...] = ("message", "document", "personality", "schedule", "episode")
_BY_TRUST: tuple[Origin, ...] = ("owner", "agent", "other", "external")


@dataclass(frozen=True, slots=True)
class Item:
    id: int
    kind: Kind
    text: str | None
    """None once it is erased."""
    time: datetime
    origin: Origin
    tokens: int
    thread_id: int
    parent_id: int | None
    position: int
    role: Role | None
    speaker: str | None
    audience: str
    replaced: bool
    external_id: str | None
    detail: StoredDetail | None
    tainted: bool | None = None
    """Whether a model wrote it with untrusted text in view. None if that is not known."""

    @property
    def is_trusted(self) -> bool:
        # A summary or an extracted fact has the origin of its sources, but a model's words.
        is_typed = self.kind in _TYPED_KINDS or is_own_statement(self)
        return is_trusted(self.origin, self.tainted, is_typed=is_typed)


SELECT_ITEMS = select(*(items.c[field.name] for field in fields(Item)))
# `DocumentDetail.file` and `.kept`, for queries.
FILE_NAME, IMAGE_NAME = items.c.detail["file"].as_string(), items.c.detail["kept"].as_string()
_BY_ID = SELECT_ITEMS.where(items.c.id.in_(bindparam("ids", expanding=True)))


def load_items(db: Connection, ids: Collection[int]) -> dict[int, Item]:
    return {
        row[0]: Item(*row)
        for batch in in_batches(list(ids))
        for row in db.execute(_BY_ID, {"ids": batch}).all()
    }


def load_item(db: Connection, item_id: int) -> Item:
    if found := load_items(db, [item_id]):
        return found[item_id]
    raise InputError(f"Nothing has the id {item_id}.")


def are_unchanged(db: Connection, read: Collection[Item]) -> bool:
    """Whether none of these has been withdrawn, or has lost words, since it was read."""
    now = load_items(db, [item.id for item in read])
    return all(
        item.text is not None and item.text == now[item.id].text and not now[item.id].replaced
        for item in read
    )


def link_sources(db: Connection, item_id: int, source_ids: Iterable[int], *, derived: bool) -> None:
    rows = [{"item_id": item_id, "source_id": each, "derived": derived} for each in set(source_ids)]
    if rows:
        db.execute(sources.insert(), rows)


def derived_from(
    db: Connection, ids: Collection[int], *, derived: bool = True
) -> dict[int, list[int]]:
    """For each of `ids`, the items that it was made from, or else those that were in its prompt."""
    return _links(db, sources.c.item_id, ids, derived)


def linked_to(db: Connection, ids: Collection[int], *, derived: bool) -> dict[int, list[int]]:
    """For each item that was made from any of these, or else had any in its prompt, which."""
    return _links(db, sources.c.source_id, ids, derived)


def _links(
    db: Connection, end: Column[int], ids: Collection[int], derived: bool
) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    links = select(sources.c.item_id, sources.c.source_id).where(sources.c.derived == derived)
    for item_id, source_id in select_in(db, links, end, ids):
        found.setdefault(item_id, []).append(source_id)
    return found


def reachable(db: Connection, ids: Collection[int], step: Select, start: Column[int]) -> set[int]:
    """The ids, and all that `step` selects when it is repeated with them in the column `start`."""
    found, frontier = set(ids), set(ids)
    while frontier:
        frontier = {key for (key,) in select_in(db, step, start, frontier)} - found
        found |= frontier
    return found


def is_own_statement(item: Item) -> bool:
    """Whether it is a fact that the owner typed in, which has no thread and needs no source."""
    is_threadless = (item.kind, item.origin, item.thread_id) == ("fact", "owner", None)
    return is_threadless and Citation.of(item.detail).file is None


def is_trusted(origin: Origin, tainted: bool | None, *, is_typed: bool) -> bool:
    """Whether a text is shown to come from the owner, or from a model that saw no one else.

    `is_typed` says that a text of this kind, if its origin is the owner, is in their own words.
    """
    if tainted is None:
        return origin == "owner" and is_typed
    return origin in TRUSTED_ORIGINS and not tainted


def any_untrusted(shown: Iterable[Item]) -> bool:
    """Whether these taint what a model writes with them in view. An erased one shows nothing."""
    return any(item.text is not None and not item.is_trusted for item in shown)


def least_trusted(origins: Iterable[Origin]) -> Origin:
    return max(origins, key=_BY_TRUST.index)


def is_entity_id(text: str) -> bool:
    return text[:1] in ("e", "E") and text[1:].isdigit()


def parse_id(text: str | int) -> int:
    """The number in an id, which is text outside the record and `#12` to the model."""
    digits = str(text).strip().removeprefix("#")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
        raise InputError(f"{text!r} is not an id. Ids are the numbers that `recall` shows.")
    return int(digits)
