"""Messages as interfaces show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, select

from .database import in_batches
from .details import MessageDetail
from .items import SELECT_ITEMS, Item, Role
from .runs.indirect import real_call
from .schema import items, sources
from .threads import thread_names


class MadeCall(NamedTuple):
    """A tool call that was made for a reply."""

    name: str
    arguments: str
    result_id: str | None


@dataclass(frozen=True)
class Message:
    """A message of a thread, with its ids as text and its time in the owner's zone."""

    id: str
    time: datetime
    role: Role | None
    speaker: str | None
    text: str
    external_id: str | None
    thread: str
    channel: str
    """Where a message of the agent's is meant to be shown."""
    run_id: int | None
    files: list[Path]
    recalled: list[str]
    calls: list[MadeCall]
    enclosed: list[str]
    """The ids of what was forwarded or attached with it."""


def as_messages(db: Connection, found: Sequence[Item], zone: tzinfo, home: Path) -> list[Message]:
    names = thread_names(db, found)
    recalled: dict[int, list[str]] = {}
    links = select(sources.c.item_id, sources.c.source_id).where(~sources.c.derived)
    for batch in in_batches([each.id for each in found if each.role == "assistant"]):
        for item_id, source_id in db.execute(links.where(sources.c.item_id.in_(batch))):
            recalled.setdefault(item_id, []).append(str(source_id))
    return [
        Message(
            str(each.id),
            each.time.astimezone(zone),
            each.role,
            each.speaker,
            each.text or "",
            each.external_id,
            names.get(each.thread_id) or "",
            (detail := MessageDetail.of(each.detail)).channel,
            detail.run,
            [home / name for name in detail.files],
            recalled.get(each.id, []),
            _calls_in(detail),
            [str(key) for key in detail.enclosed],
        )
        for each in found
    ]


def replies_after(db: Connection, item_id: int, limit: int) -> list[Item]:
    """What the agent has said since, leaving out what was imported."""
    is_reply = (items.c.role == "assistant", items.c.fingerprint.is_(None), ~items.c.replaced)
    query = SELECT_ITEMS.where(items.c.id > item_id, *is_reply, items.c.text.is_not(None))
    return [Item(*row) for row in db.execute(query.order_by(items.c.id).limit(limit))]


def file_names(paths: Sequence[Path], home: Path) -> list[str]:
    """The paths as they are stored: relative where they can be, so that a home can be moved."""
    return [(p.relative_to(home) if p.is_relative_to(home) else p).as_posix() for p in paths]


def _calls_in(detail: MessageDetail) -> list[MadeCall]:
    made = [call["function"] for each in detail.rounds for call in each.get("tool_calls", ())]
    results = [str(key) for key in detail.results] or [None] * len(made)
    return [MadeCall(*real_call(f), key) for f, key in zip(made, results, strict=False)]
