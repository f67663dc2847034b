"""Recognises what a chat client sends again, even once it has been erased."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from .database import Record, select_in
from .items import Item, load_items
from .schema import client_marks


def leave(db: Connection, marks: Sequence[bytes], message_id: int) -> None:
    if marks:
        db.execute(client_marks.delete().where(client_marks.c.mark.in_(marks)))
        db.execute(client_marks.insert(), [{"mark": m, "message_id": message_id} for m in marks])


def messages_under(record: Record, marks: Sequence[bytes]) -> dict[bytes, Item]:
    """For each of the marks that was ever left, the last message that it was left on."""
    with record.read() as db:
        rows = select_in(db, select(client_marks), client_marks.c.mark, marks)
        ids = {row.mark: row.message_id for row in rows}
        found = load_items(db, ids.values())
    return {mark: found[message_id] for mark, message_id in ids.items()}
