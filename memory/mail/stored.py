"""Finds the mails that are in memory, for the model's tools and for code that watches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...record.items import SELECT_ITEMS, Item, linked_to, load_item, load_items
from ...record.schema import items
from ..index.terms import folded
from .conversations import MailDetail

_MAILS = SELECT_ITEMS.where(
    items.c.kind == "message",
    items.c.text.is_not(None),
    items.c.detail["mail"].as_string().is_not(None),
)
_SENDER = re.compile(r"\[Mail from ([^\s,\]]+).*\]$")


@dataclass(frozen=True)
class StoredMail:
    """A mail's message. `item.time` is when it was written."""

    item: Item
    sender: str
    """The address that its From line claims, in lower case. It may be empty."""
    is_bulk: bool
    is_from_server: bool
    """False if it was imported from a file."""

    @classmethod
    def of(cls, item: Item) -> Self:
        detail, found = MailDetail.of(item.detail), _SENDER.match(_last_line(item))
        return cls(item, found[1].lower() if found else "", detail.bulk, detail.mail == "server")


def mails_after(db: Connection, item_id: int, limit: int = 500) -> list[StoredMail]:
    """The mails that were stored after this item, in that order. A first sync stores old ones."""
    rows = db.execute(_MAILS.where(items.c.id > item_id).order_by(items.c.id).limit(limit))
    return [StoredMail.of(Item(*row)) for row in rows]


def find_mails(db: Connection, query: str, sender: str, limit: int, skip: int = 0) -> list[Item]:
    """The newest mails that hold all of the words, and whose sender's name or address has these."""
    words, names = folded(query).replace('"', " ").split(), folded(sender).split()

    def matches(item: Item) -> bool:
        who = folded(f"{item.speaker} {StoredMail.of(item).sender}") if names else ""
        said = folded(f"{item.speaker} {item.text}") if words else ""
        return all(each in who for each in names) and all(each in said for each in words)

    return list(islice(filter(matches, _newest_first(db)), skip, skip + limit))


def load_mail(db: Connection, item_id: int) -> Item:
    item = load_item(db, item_id)
    if item.text is None or item.kind != "message" or not MailDetail.of(item.detail).mail:
        raise InputError(f"#{item_id} is no mail. mail_search gives their ids.")
    return item


def documents_of(db: Connection, mail: Item) -> list[Item]:
    """The passages of its attachments, and of what it alone quotes."""
    made = load_items(db, linked_to(db, [mail.id], derived=True))
    return [each for _, each in sorted(made.items()) if each.kind == "document" and each.text]


def references_for_reply(db: Connection, mail: Item) -> list[str]:
    """The Message-IDs of the first mail of its thread, and of itself."""
    first = select(items.c.external_id).where(
        items.c.thread_id == mail.thread_id, items.c.position == 1
    )
    return list(filter(None, dict.fromkeys([db.scalar(first), mail.external_id])))


def _newest_first(db: Connection) -> Iterator[Item]:
    with db.execute(_MAILS.order_by(items.c.time.desc()).execution_options(yield_per=200)) as rows:
        yield from (Item(*row) for row in rows)


def _last_line(item: Item) -> str:
    return (item.text or "").rpartition("\n")[2]
