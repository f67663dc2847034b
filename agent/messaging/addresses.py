"""A place is a Telegram chat, or one topic of it. Each leads to one thread of one agent."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from sqlalchemy import ColumnElement, select

from ...record.database import Record, get_property, set_property
from .tables import outbox, places

_UPGRADES = "telegram_upgrades"


@dataclass(frozen=True)
class ChatAddress:
    chat_id: int
    topic_id: int = 0

    @classmethod
    def of_channel(cls, channel: str) -> Self | None:
        kind, *ids = channel.split(":")
        return cls(*map(int, ids)) if kind == "telegram" else None

    @property
    def channel(self) -> str:
        return f"telegram:{self.chat_id}:{self.topic_id}"

    @property
    def is_group(self) -> bool:
        return self.chat_id < 0


@dataclass(frozen=True)
class Binding:
    agent: str
    """A forked agent's name, or '' for the first agent."""
    thread_id: int
    message_id: int | None = None
    run_id: int | None = None


class Places:
    def __init__(self, record: Record) -> None:
        self._record = record

    def get(self, place: ChatAddress) -> Binding | None:
        query = select(places.c.agent, places.c.thread_id, places.c.message_id, places.c.run_id)
        with self._record.read() as db:
            row = db.execute(query.where(_is(place))).first()
        return Binding(*row) if row else None

    def bind(self, place: ChatAddress, binding: Binding) -> None:
        with self._record.write() as db:
            db.execute(places.delete().where(_is(place)))
            db.execute(places.insert(), asdict(place) | asdict(binding))

    def note_turn(self, place: ChatAddress, message_id: int | None, run_id: int) -> None:
        with self._record.write(durable=False) as db:
            db.execute(
                places.update().where(_is(place)).values(message_id=message_id, run_id=run_id)
            )

    def upgrades(self) -> dict[int, int]:
        """The new ids of the groups that became supergroups, by their first ids."""
        with self._record.read() as db:
            return dict(json.loads(get_property(db, _UPGRADES) or "[]"))

    def note_upgrade(self, first_id: int, new_id: int) -> None:
        with self._record.write() as db:
            known = json.loads(get_property(db, _UPGRADES) or "[]")
            set_property(db, _UPGRADES, json.dumps([*known, [first_id, new_id]]))
            # A supergroup numbers its messages afresh.
            for table in (places, outbox):
                db.execute(table.update().where(table.c.chat_id == first_id), {"message_id": None})

    def forks(self) -> list[str]:
        with self._record.read() as db:
            return list(db.scalars(select(places.c.agent).where(places.c.agent != "").distinct()))


def _is(place: ChatAddress) -> ColumnElement[bool]:
    return (places.c.chat_id == place.chat_id) & (places.c.topic_id == place.topic_id)
