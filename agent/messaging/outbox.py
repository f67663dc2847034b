"""What is to be sent. Each step is stored before the network is touched."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, select

from ...config.errors import InputError
from ...record.database import Record
from .addresses import ChatAddress
from .tables import outbox

Kind = Literal["text", "file", "note", "draft", "card"]
"""A part or a file of an agent's message; the bot's own words; a reply so far; a question."""
State = Literal["pending", "sending", "sent", "doubt", "failed"]

_REMEMBERED = timedelta(days=30)
_TROUBLED = outbox.c.state.in_(["doubt", "failed"])
_WITHHELD = "[Not sent: something was erased while this waited.]"
CLOSED = "closed:"
CURSOR = "telegram_cursor"
"""The property that holds the id of an agent's last message to have been looked at."""


@dataclass(frozen=True)
class OutboxEntry:
    key: str
    """A letter is queued once for each key."""
    chat_id: int
    topic_id: int
    kind: Kind
    agent: str = ""
    item_id: int | None = None
    part: int = 0
    run_id: int | None = None
    """The run whose draft it replaces, or is."""
    body: Any = field(default=None, repr=False)
    message_id: int | None = None
    state: State = "pending"
    attempts: int = 0
    due: datetime = field(default_factory=lambda: datetime.now(UTC))
    problem: str | None = None
    id: int = 0

    @property
    def place(self) -> ChatAddress:
        return ChatAddress(self.chat_id, self.topic_id)

    @property
    def title(self) -> str:
        """It quotes nothing, so it can be shown anywhere and outlive an erasure."""
        if self.item_id is None:
            return "a question with buttons" if self.kind == "card" else "a note from the bot"
        of_agent = f" of the agent {self.agent}" if self.agent else ""
        piece = "file" if self.kind == "file" else "part"
        return f"{piece} {self.part + 1} of message #{self.item_id}{of_agent}"

    def trouble(self, zone: tzinfo) -> str:
        where = f"the group {self.chat_id}" if self.place.is_group else "you"
        fate = "may not have reached" if self.state == "doubt" else "could not be sent to"
        when = f"{self.due.astimezone(zone):%d %b at %H:%M}"
        return f"On {when}, {self.title} {fate} {where} ({self.problem})."


def note(key: str, place: ChatAddress, text: str, kind: Kind = "note", **more: Any) -> OutboxEntry:
    return OutboxEntry(key, place.chat_id, place.topic_id, kind, body={"text": text}, **more)


def card(key: str, place: ChatAddress, text: str, **buttons: str) -> OutboxEntry:
    """Each button is named by its choice."""
    body = {"text": text, "buttons": list(buttons.items())}
    return OutboxEntry(key, place.chat_id, place.topic_id, "card", body=body)


_LETTERS = select(*(outbox.c[each.name] for each in fields(OutboxEntry))).order_by(outbox.c.id)


class Outbox:
    def __init__(self, record: Record) -> None:
        self._record = record

    def add(self, letters: Sequence[OutboxEntry]) -> None:
        with self._record.write() as db:
            for letter in letters:
                _insert(db, letter)

    def chats_waiting(self) -> list[int]:
        query = select(outbox.c.chat_id).where(outbox.c.state == "pending").distinct()
        with self._record.read() as db:
            return list(db.scalars(query))

    def next_for(self, chat_id: int) -> OutboxEntry | None:
        with self._record.read() as db:
            return _first(db, outbox.c.state == "pending", outbox.c.chat_id == chat_id)

    def begin(self, letter_id: int) -> OutboxEntry | None:
        """Mark it as on its way. It takes over the message of its run's draft, if there is one."""
        with self._record.write() as db:
            if not (letter := _first(db, outbox.c.id == letter_id, outbox.c.state == "pending")):
                return None
            message_id = letter.message_id
            if letter.run_id and letter.kind != "draft" and not message_id:
                drafts = _is_draft(letter.agent, letter.run_id) & (outbox.c.id < letter.id)
                message_id = (draft := _first(db, drafts)) and draft.message_id
                db.execute(outbox.delete().where(drafts))
            _update(db, letter_id, state="sending", message_id=message_id)
            return _first(db, outbox.c.id == letter_id)

    def sent(self, letter: OutboxEntry, message_id: int | None) -> None:
        with self._record.write() as db:
            _update(db, letter.id, state="sent", message_id=message_id, body=None, problem=None)

    def put_off(self, letter: OutboxEntry, seconds: float, problem: str) -> None:
        due = datetime.now(UTC) + timedelta(seconds=seconds)
        self._attempted(letter, state="pending", due=due, problem=problem)

    def give_up(self, letter: OutboxEntry, state: Literal["doubt", "failed"], problem: str) -> None:
        if letter.kind == "draft":  # The reply itself is still to come.
            self.sent(letter, None)
        else:
            self._attempted(letter, state=state, due=datetime.now(UTC), problem=problem)

    def recover(self) -> None:
        """Settle what the last process was sending when it died, and drop what is old."""
        with self._record.write() as db:
            old = outbox.c.due < datetime.now(UTC) - _REMEMBERED
            db.execute(
                outbox.delete().where(old, outbox.c.state == "sent", outbox.c.kind != "card")
            )
        for letter in self._select(outbox.c.state == "sending"):
            if letter.message_id:  # An edit does no harm twice.
                self.put_off(letter, 0, "the bot stopped while sending it")
            else:
                self.give_up(letter, "doubt", "the bot stopped while sending it")

    def draft_of(self, agent: str, run_id: int) -> OutboxEntry | None:
        return next(iter(self._select(_is_draft(agent, run_id))), None)

    def cards(self) -> list[OutboxEntry]:
        """Those that are not closed."""
        return self._select(outbox.c.kind == "card")

    def close_card(self, card_id: int, text: str, message_id: int | None = None) -> None:
        """Put these words in place of the card and its buttons. One on its way is left for now."""
        with self._record.write() as db:
            asked = _first(db, outbox.c.id == card_id)
            if not asked or (asked.state == "sending" and not message_id):
                return
            db.execute(outbox.delete().where(outbox.c.id == card_id))
            if message_id := message_id or asked.message_id:
                _insert(db, note(f"{CLOSED}{card_id}", asked.place, text, message_id=message_id))

    def replace_card(self, old: OutboxEntry, new: OutboxEntry, message_id: int | None) -> None:
        """Show another card in its place. The old one's buttons are void from now on."""
        placed = {"message_id": message_id or old.message_id, "part": old.part + 1}
        with self._record.write() as db:
            db.execute(outbox.delete().where(outbox.c.id == old.id))
            _insert(db, replace(new, **placed))

    def unsent(self) -> list[OutboxEntry]:
        return self._select(outbox.c.state.in_(["pending", "sending"]) | _TROUBLED)

    def troubled(self) -> list[OutboxEntry]:
        """Those that were refused, or may not have arrived. They wait for the owner."""
        return self._select(_TROUBLED)

    def settle(self, letter_id: int, *, again: bool) -> OutboxEntry:
        """The owner's word on a troubled letter: send it again, or leave it."""
        with self._record.write() as db:
            if not (letter := _first(db, outbox.c.id == letter_id, _TROUBLED)):
                raise InputError(f"No message in doubt has the number {letter_id}.")
            values = {"state": "pending"} if again else {"state": "sent", "body": None}
            _update(db, letter_id, **values)
            return letter

    def drop_texts(self) -> None:
        """Any of the bot's own words may quote what was erased. Open questions are asked anew."""
        unsent = outbox.c.body.is_not(None)
        with self._record.write() as db:
            remade = outbox.c.kind.in_(["card", "draft"]) & (outbox.c.state != "sending")
            db.execute(outbox.delete().where(unsent, remade))
            # The words that close a card quote nothing.
            quoting = unsent & ~outbox.c.key.startswith(CLOSED)
            db.execute(outbox.update().where(quoting).values(body={"text": _WITHHELD}))

    def _attempted(self, letter: OutboxEntry, **values: Any) -> None:
        with self._record.write() as db:
            attempts = letter.attempts + 1
            _update(db, letter.id, attempts=attempts, message_id=letter.message_id, **values)

    def _select(self, condition: ColumnElement[bool]) -> list[OutboxEntry]:
        with self._record.read() as db:
            return [OutboxEntry(*row) for row in db.execute(_LETTERS.where(condition))]


def _is_draft(agent: str, run_id: int) -> ColumnElement[bool]:
    return (outbox.c.kind == "draft") & (outbox.c.run_id == run_id) & (outbox.c.agent == agent)


def _first(db: Connection, *conditions: ColumnElement[bool]) -> OutboxEntry | None:
    row = db.execute(_LETTERS.where(*conditions).limit(1)).first()
    return OutboxEntry(*row) if row else None


def _insert(db: Connection, letter: OutboxEntry) -> None:
    if not _first(db, outbox.c.key == letter.key):
        db.execute(outbox.insert(), {k: v for k, v in asdict(letter).items() if k != "id"})


def _update(db: Connection, letter_id: int, **values: Any) -> None:
    db.execute(outbox.update().where(outbox.c.id == letter_id).values(**values))
