"""What is to be sent. Each step is stored before the network is touched."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal, Self

from sqlalchemy import ColumnElement, Connection, select, true

from ...config.errors import InputError
from ...record.database import Record
from .addresses import ChatAddress
from .tables import outbox

Kind = Literal["text", "file", "voice", "note", "draft", "card"]
"""A part, a file or the sound of a message; the bot's own words; a reply so far; a question."""
State = Literal["pending", "sending", "sent", "doubt", "failed"]

_REMEMBERED = timedelta(days=30)
_TROUBLED = outbox.c.state.in_(["doubt", "failed"])
_WITHHELD = "[Not sent: something was erased while this waited.]"
CLOSED = "closed:"
"""How the key of the note that closes a card begins."""


@dataclass(frozen=True)
class OutboxEntry:
    """One message to a chat. A channel queues it once for each `key`."""

    key: str
    channel: str
    chat_id: str
    topic_id: str
    is_group: bool
    kind: Kind
    agent: str = ""
    item_id: int | None = None
    part: int = 0
    """For a card, how often it has been replaced."""
    run_id: int | None = None
    """The run whose draft it replaces, or is."""
    body: Any = field(default=None, repr=False)
    choices: list[str] | None = None
    message_id: str | None = None
    state: State = "pending"
    attempts: int = 0
    due: datetime = field(default_factory=lambda: datetime.now(UTC))
    problem: str | None = None
    id: int = 0

    @classmethod
    def to(cls, address: ChatAddress, key: str, kind: Kind, **more: Any) -> Self:
        return cls(
            key, address.channel, address.chat, address.place, address.is_group, kind, **more
        )

    @property
    def address(self) -> ChatAddress:
        return ChatAddress.within(self.channel, self.chat_id, self.topic_id, self.is_group)

    @property
    def title(self) -> str:
        """What it is, in words that quote nothing, and so can outlive an erasure."""
        if self.item_id is None:
            return "a question with buttons" if self.kind == "card" else "a note from the bot"
        of_agent = f" of the agent {self.agent}" if self.agent else ""
        if self.kind == "voice":
            return f"the voice note of message #{self.item_id}{of_agent}"
        piece = "file" if self.kind == "file" else "part"
        return f"{piece} {self.part + 1} of message #{self.item_id}{of_agent}"

    def trouble(self, zone: tzinfo) -> str:
        where = f"the group {self.chat_id}" if self.is_group else "you"
        fate = "may not have reached" if self.state == "doubt" else "could not be sent to"
        when = f"{self.due.astimezone(zone):%d %b at %H:%M}"
        return f"On {when}, {self.title} {fate} {where} ({self.problem})."


def note(key: str, to: ChatAddress, text: str, kind: Kind = "note", **more: Any) -> OutboxEntry:
    return OutboxEntry.to(to, key, kind, body={"text": text}, **more)


def card(key: str, to: ChatAddress, text: str, buttons: Mapping[Any, str]) -> OutboxEntry:
    """A question. `buttons` has each choice, with its label."""
    body = {"text": text, "buttons": list(buttons.items())}
    return OutboxEntry.to(to, key, "card", body=body, choices=list(buttons))


_ENTRIES = select(*(outbox.c[each.name] for each in fields(OutboxEntry))).order_by(outbox.c.id)


class Outbox:
    """The entries of one channel, or of all."""

    def __init__(self, record: Record, channel: str | None = None) -> None:
        self._record = record
        self._mine = outbox.c.channel == channel if channel else true()

    def add(self, entries: Sequence[OutboxEntry]) -> None:
        with self._record.write() as db:
            for entry in entries:
                _insert(db, entry)

    def chats_waiting(self) -> list[str]:
        query = select(outbox.c.chat_id).where(outbox.c.state == "pending", self._mine).distinct()
        with self._record.read() as db:
            return list(db.scalars(query))

    def next_for(self, chat: str) -> OutboxEntry | None:
        with self._record.read() as db:
            return _first(db, outbox.c.state == "pending", outbox.c.chat_id == chat, self._mine)

    def begin(self, entry_id: int) -> OutboxEntry | None:
        """Mark it as on its way. It takes over the message of its run's draft, if there is one."""
        with self._record.write() as db:
            if not (entry := _first(db, outbox.c.id == entry_id, outbox.c.state == "pending")):
                return None
            message_id = entry.message_id
            if entry.run_id and entry.kind != "draft" and not message_id:
                drafts = (
                    _is_draft(entry.agent, entry.run_id) & (outbox.c.id < entry.id) & self._mine
                )
                if draft := _first(db, drafts):
                    message_id = draft.message_id
                    db.execute(outbox.delete().where(drafts))
            _update(db, entry_id, state="sending", message_id=message_id)
            return replace(entry, state="sending", message_id=message_id)

    def sent(self, entry: OutboxEntry, message_id: str | None) -> None:
        with self._record.write() as db:
            _update(db, entry.id, state="sent", message_id=message_id, body=None, problem=None)

    def put_off(self, entry: OutboxEntry, seconds: float, problem: str) -> None:
        due = datetime.now(UTC) + timedelta(seconds=seconds)
        self._attempted(entry, state="pending", due=due, problem=problem)

    def give_up(self, entry: OutboxEntry, state: Literal["doubt", "failed"], problem: str) -> None:
        if entry.kind == "draft":  # The reply itself is still to come.
            self.sent(entry, None)
        else:
            self._attempted(entry, state=state, due=datetime.now(UTC), problem=problem)

    def recover(self, *, may_repeat: bool = False) -> None:
        """Deal with what the last process was sending when it died, and drop what is old."""
        with self._record.write() as db:
            old = outbox.c.due < datetime.now(UTC) - _REMEMBERED
            db.execute(
                outbox.delete().where(old, outbox.c.state == "sent", outbox.c.kind != "card")
            )
        for entry in self._select(outbox.c.state == "sending"):
            if entry.message_id or may_repeat:  # An edit does no harm twice.
                self.put_off(entry, 0, "the bot stopped while sending it")
            else:
                self.give_up(entry, "doubt", "the bot stopped while sending it")

    def draft_of(self, agent: str, run_id: int) -> OutboxEntry | None:
        return next(iter(self._select(_is_draft(agent, run_id))), None)

    def open_cards(self) -> list[OutboxEntry]:
        return self._select(outbox.c.kind == "card")

    def close_card(self, card_id: int, text: str, message_id: str | None = None) -> None:
        """Put these words in place of the card and its buttons. One on its way is left for now."""
        with self._record.write() as db:
            asked = _first(db, outbox.c.id == card_id)
            if not asked or (asked.state == "sending" and message_id is None):
                return
            db.execute(outbox.delete().where(outbox.c.id == card_id))
            if message_id is None:
                message_id = asked.message_id
            if message_id is not None:
                _insert(db, note(f"{CLOSED}{card_id}", asked.address, text, message_id=message_id))

    def replace_card(self, old: OutboxEntry, new: OutboxEntry, message_id: str | None) -> None:
        """Show another card in its place. The old one's buttons are void from now on."""
        with self._record.write() as db:
            db.execute(outbox.delete().where(outbox.c.id == old.id))
            _insert(db, replace(new, message_id=message_id or old.message_id, part=old.part + 1))

    def unsent(self) -> list[OutboxEntry]:
        return self._select(outbox.c.state.in_(["pending", "sending"]) | _TROUBLED)

    def troubled(self) -> list[OutboxEntry]:
        """Those that were refused, or may not have arrived. They wait for the owner."""
        return self._select(_TROUBLED)

    def resolve(self, entry_id: int, *, again: bool) -> OutboxEntry:
        """Carry out the owner's word on a troubled entry: send it again, or leave it."""
        with self._record.write() as db:
            if not (entry := _first(db, outbox.c.id == entry_id, _TROUBLED, self._mine)):
                raise InputError(f"No message in doubt has the number {entry_id}.")
            values = {"state": "pending"} if again else {"state": "sent", "body": None}
            _update(db, entry_id, **values)
            return entry

    def drop_texts(self) -> None:
        """Withhold the bot's own words, which may quote what was erased. Cards are asked anew."""
        unsent = outbox.c.body.is_not(None)
        with self._record.write() as db:
            remade = outbox.c.kind.in_(["card", "draft"]) & (outbox.c.state != "sending")
            db.execute(outbox.delete().where(unsent, remade))
            # The words that close a card quote nothing.
            quoting = unsent & ~outbox.c.key.startswith(CLOSED)
            db.execute(outbox.update().where(quoting).values(body={"text": _WITHHELD}))

    def _attempted(self, entry: OutboxEntry, **values: Any) -> None:
        with self._record.write() as db:
            attempts = entry.attempts + 1
            _update(db, entry.id, attempts=attempts, message_id=entry.message_id, **values)

    def _select(self, condition: ColumnElement[bool]) -> list[OutboxEntry]:
        with self._record.read() as db:
            return [OutboxEntry(*row) for row in db.execute(_ENTRIES.where(condition, self._mine))]


def _is_draft(agent: str, run_id: int) -> ColumnElement[bool]:
    return (outbox.c.kind == "draft") & (outbox.c.run_id == run_id) & (outbox.c.agent == agent)


def _first(db: Connection, *conditions: ColumnElement[bool]) -> OutboxEntry | None:
    row = db.execute(_ENTRIES.where(*conditions).limit(1)).first()
    return OutboxEntry(*row) if row else None


def _insert(db: Connection, entry: OutboxEntry) -> None:
    if not _first(db, outbox.c.channel == entry.channel, outbox.c.key == entry.key):
        db.execute(outbox.insert(), {k: v for k, v in asdict(entry).items() if k != "id"})


def _update(db: Connection, entry_id: int, **values: Any) -> None:
    db.execute(outbox.update().where(outbox.c.id == entry_id).values(**values))
