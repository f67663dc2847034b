"""Messages as interfaces show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from .details import MessageDetail
from .items import SELECT_ITEMS, Item, Role, derived_from
from .runs.indirect import real_call
from .schema import items
from .threads import thread_names


class MadeCall(NamedTuple):
    """A tool call that was made for a reply."""

    name: str
    arguments: str
    result_id: str | None


@dataclass(frozen=True)
class Message:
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
    quiet: bool = False


def as_messages(db: Connection, found: Sequence[Item], zone: tzinfo, home: Path) -> list[Message]:
    names = thread_names(db, found)
    replies = [each.id for each in found if each.role == "assistant"]
    recalled = derived_from(db, replies, derived=False)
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
            [str(key) for key in recalled.get(each.id, ())],
            _calls_in(detail),
            [str(key) for key in detail.enclosed],
            detail.quiet,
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
