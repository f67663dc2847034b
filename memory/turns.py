"""Stores the two ends of a turn: the owner's message and the reply."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from ..config.errors import InputError
from ..config.limits import MESSAGE_CHARS, storable
from . import threads
from .branches import Branch
from .record.database import Record
from .record.items import Item, load_item
from .record.schema import items
from .storing import Draft
from .withdrawal import erasures_so_far

WITHHELD = "[This reply was not kept: something was erased while it was being written.]"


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
    record: Record, thread_id: int, message_id: int, reply: Draft, erasures: int
) -> int:
    """The reply's id. A turn that is stopped just as it ends still gets only one.

    `erasures` is how many there had been when the turn began.
    """
    with record.write() as db:
        head = load_item(db, threads.by_id(db, thread_id).head_id or message_id)
        if head.role == "assistant" and head.parent_id == message_id:
            return head.id
        if erasures != erasures_so_far(db) and _read_what_is_erased(db, head, reply):
            reply = replace(reply, text=WITHHELD, detail=None)
        return threads.append(db, thread_id, [reply])[0]


def _read_what_is_erased(db: Connection, head: Item, reply: Draft) -> bool:
    in_prompt = Branch.ending_at(db, head.id).condition() | items.c.id.in_(reply.recalled)
    return bool(db.scalar(select(items.c.id).where(in_prompt, items.c.text.is_(None)).limit(1)))
