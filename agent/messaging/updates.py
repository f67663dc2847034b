"""A channel's updates, from before they are acknowledged until they are handled."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import select

from ...config.limits import storable
from ...record.database import Record
from .tables import inbox

# Telegram offers an update for one day, and may use its id again after a silent week.
_REMEMBERED = timedelta(days=3)
_HANDLED = {"handled": True, "body": None, "text": None}


@dataclass(frozen=True)
class StoredUpdate:
    """An update that is not handled yet."""

    id: int
    key: str
    body: dict[str, Any]
    turn: str | None


class UpdateInbox:
    """The stored updates of one channel."""

    def __init__(self, record: Record, channel: str) -> None:
        self._record, self._channel = record, channel

    def add(self, bodies: Mapping[str, dict[str, Any]]) -> None:
        """Store those whose keys are new."""
        now, keys = datetime.now(UTC), select(inbox.c.key).filter_by(channel=self._channel)
        insert = inbox.insert().values(channel=self._channel, received=now, handled=False)
        with self._record.write() as db:
            db.execute(inbox.delete().where(inbox.c.handled, inbox.c.received < now - _REMEMBERED))
            known = set(db.scalars(keys.where(inbox.c.key.in_(list(bodies)))))
            if new := [{"key": k, "body": body} for k, body in bodies.items() if k not in known]:
                db.execute(insert, new)

    def waiting(self, after: int = 0) -> list[StoredUpdate]:
        query = select(inbox.c.id, inbox.c.key, inbox.c.body, inbox.c.turn).order_by(inbox.c.id)
        query = query.where(~inbox.c.handled, inbox.c.id > after, inbox.c.channel == self._channel)
        with self._record.read() as db:
            return [StoredUpdate(*row) for row in db.execute(query)]

    def join(self, texts: Mapping[int, str], turn: str) -> None:
        """Fix which updates make a turn, so that a restart finds the same one."""
        with self._record.write() as db:
            for row_id, text in texts.items():
                db.execute(
                    inbox.update().filter_by(id=row_id), {"turn": turn, "text": storable(text)}
                )

    def finish(self, ids: Collection[int]) -> None:
        with self._record.write() as db:
            db.execute(inbox.update().where(inbox.c.id.in_(ids)), _HANDLED)


def drop_copies(record: Record, texts: Collection[str]) -> None:
    """Give up the turns in hand, in any channel, whose messages are being erased."""
    in_hand = select(inbox.c.turn, inbox.c.text).where(~inbox.c.handled, inbox.c.text != "")
    with record.write() as db:
        for turn, said in db.execute(in_hand).all():
            if any(said in text or text in said for text in texts):
                db.execute(inbox.update().filter_by(turn=turn), _HANDLED)
