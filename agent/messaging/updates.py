"""Updates, from before they are acknowledged until they are handled."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import select

from ...record.database import Record
from .tables import inbox

# Telegram offers an update for one day, and may use its id again after a silent week.
_REMEMBERED = timedelta(days=3)


@dataclass(frozen=True)
class Received:
    id: int
    key: str
    body: dict[str, Any]
    turn: str | None


class Inbox:
    def __init__(self, record: Record) -> None:
        self._record = record

    def add(self, bodies: Mapping[str, dict[str, Any]]) -> None:
        """Store those whose keys are new."""
        now = datetime.now(UTC)
        with self._record.write() as db:
            db.execute(inbox.delete().where(inbox.c.handled, inbox.c.received < now - _REMEMBERED))
            known = set(db.scalars(select(inbox.c.key).where(inbox.c.key.in_(list(bodies)))))
            if new := [{"key": k, "body": body} for k, body in bodies.items() if k not in known]:
                db.execute(inbox.insert().values(received=now, handled=False), new)

    def waiting(self, after: int = 0) -> list[Received]:
        query = select(inbox.c.id, inbox.c.key, inbox.c.body, inbox.c.turn).order_by(inbox.c.id)
        with self._record.read() as db:
            rows = db.execute(query.where(~inbox.c.handled, inbox.c.id > after))
            return [Received(*row) for row in rows]

    def join(self, ids: Collection[int], turn: str) -> None:
        """Fix which updates make a turn, so that a restart finds the same one."""
        self._update(ids, turn=turn)

    def finish(self, ids: Collection[int]) -> None:
        self._update(ids, handled=True, body=None)

    def drop_copies_of(self, texts: Collection[str]) -> None:
        """Give up the turns in hand whose messages are being erased."""
        turns = {
            each.turn
            for each in self.waiting()
            if (said := _text_in(each.body)) and any(said in text or text in said for text in texts)
        }
        self.finish([each.id for each in self.waiting() if each.turn and each.turn in turns])

    def _update(self, ids: Collection[int], **values: Any) -> None:
        with self._record.write() as db:
            db.execute(inbox.update().where(inbox.c.id.in_(ids)).values(**values))


def _text_in(update: dict[str, Any]) -> str:
    message = update.get("message") or update.get("edited_message")
    return (
        str(message.get("text") or message.get("caption") or "")
        if isinstance(message, dict)
        else ""
    )
