"""Stores the two ends of a turn: the owner's message and the reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..config.errors import InputError
from ..config.limits import MESSAGE_CHARS, storable
from . import threads
from .record.database import Record
from .record.items import Item, load_item
from .storing import Draft


@dataclass(frozen=True)
class Retry:
    """Say one of the owner's messages again, in place of it and of all that followed."""

    message_id: int | None = None
    """By default, the last."""


def checked_message(text: str) -> str:
    if len(text) > MESSAGE_CHARS:
        raise InputError(f"A message holds at most {MESSAGE_CHARS:,} characters.")
    if not (text := storable(text)).strip():
        raise InputError("The message is empty.")
    return text


def store_message(record: Record, thread_id: int, text: str | None, retry: Retry | None) -> Item:
    with record.write() as db:
        if retry:
            replaced = threads.rewind(db, thread_id, retry.message_id)
            text = text or replaced.text
        elif head_id := threads.by_id(db, thread_id).head_id:
            head = load_item(db, head_id)
            # Sent again after a failure, it is still one message.
            if (head.role, head.text, head.thread_id, head.external_id) == (
                "user",
                text,
                thread_id,
                None,
            ):
                return head
        draft = Draft("message", text or "", "owner", role="user", speaker="user")
        return load_item(db, threads.append(db, thread_id, [draft])[0])


def store_reply(
    record: Record,
    thread_id: int,
    message_id: int,
    text: str,
    recalled: Sequence[int],
    detail: Any = None,
) -> int:
    """The reply's id. A turn that is stopped just as it ends still gets only one."""
    with record.write() as db:
        head = load_item(db, threads.by_id(db, thread_id).head_id or message_id)
        if head.role == "assistant" and head.parent_id == message_id:
            return head.id
        reply = Draft(
            "message",
            text,
            "agent",
            role="assistant",
            speaker="assistant",
            detail=detail,
            recalled=recalled,
        )
        return threads.append(db, thread_id, [reply])[0]
