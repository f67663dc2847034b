"""The address of a chat, and which thread of which agent each address leads to."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self
from urllib.parse import quote, unquote

from sqlalchemy import select

from ...record.database import Record, get_property, set_property
from .tables import outbox, places

_ANSWERS = "re:"


@dataclass(frozen=True)
class ChatAddress:
    """A chat of a channel, or one topic of it. A private chat has its user's id."""

    channel: str
    chat: str
    topic: str = ""
    is_group: bool = False
    answers: str = field(default="", compare=False)
    """With no topic: the message that replies are attached to. It makes no thread of its own."""

    @classmethod
    def within(cls, channel: str, chat: str, place: str, is_group: bool = False) -> Self:
        """The address with this `place`."""
        if place.startswith(_ANSWERS):
            return cls(channel, chat, "", is_group, place.removeprefix(_ANSWERS))
        return cls(channel, chat, place, is_group)

    @property
    def place(self) -> str:
        """Where in its chat it is, as that is stored."""
        return _ANSWERS + self.answers if self.answers else self.topic

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The reverse of `str`, which does not say whether the chat is a group."""
        match text.split(":"):
            case channel, chat, topic:
                return cls.within(channel, unquote(chat), "" if topic == "0" else unquote(topic))
        return None

    def __str__(self) -> str:
        """As runs and messages carry it: channel:chat:topic, with 0 for no topic."""
        topic = "%30" if self.topic == "0" else quote(self.place)
        return f"{self.channel}:{quote(self.chat)}:{topic or 0}"


@dataclass(frozen=True)
class ChatBinding:
    agent: str
    """A forked agent's name, or '' for the first agent."""
    thread_id: int
    message_id: str | None = None
    run_id: int | None = None


class ChatBindings:
    def __init__(self, record: Record, channel: str) -> None:
        self._record, self._channel = record, channel
        self._upgrades = f"{channel}_upgrades"

    def get(self, address: ChatAddress) -> ChatBinding | None:
        query = select(places.c.agent, places.c.thread_id, places.c.message_id, places.c.run_id)
        with self._record.read() as db:
            row = db.execute(query.filter_by(**_key_of(address))).first()
        return ChatBinding(*row) if row else None

    def bind(self, address: ChatAddress, binding: ChatBinding) -> None:
        with self._record.write() as db:
            db.execute(places.delete().filter_by(**_key_of(address)))
            db.execute(places.insert(), _key_of(address) | asdict(binding))

    def note_turn(self, address: ChatAddress, message_id: str | None, run_id: int) -> None:
        change = places.update().values(message_id=message_id, run_id=run_id)
        with self._record.write(durable=False) as db:
            db.execute(change.filter_by(**_key_of(address)))

    def upgrades(self) -> dict[str, str]:
        """The new ids that the service has given to chats, by their first ids."""
        with self._record.read() as db:
            return dict(json.loads(get_property(db, self._upgrades) or "[]"))

    def note_upgrade(self, first_id: str, new_id: str) -> None:
        with self._record.write() as db:
            known = json.loads(get_property(db, self._upgrades) or "[]")
            set_property(db, self._upgrades, json.dumps([*known, [first_id, new_id]]))
            # The new chat numbers its messages afresh.
            for table in (places, outbox):
                rows = table.update().filter_by(channel=self._channel, chat_id=first_id)
                db.execute(rows.values(message_id=None))

    def forks(self) -> list[str]:
        query = select(places.c.agent).filter_by(channel=self._channel).where(places.c.agent != "")
        with self._record.read() as db:
            return list(db.scalars(query.distinct()))


def _key_of(address: ChatAddress) -> dict[str, str]:
    return {"channel": address.channel, "chat_id": address.chat, "topic_id": address.topic}
