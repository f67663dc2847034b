"""Named threads: each is a pointer to the newest message of a branch."""

import difflib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, and_, bindparam, select

from ..config.errors import InputError
from ..config.limits import checked_name
from . import withdrawal
from .branches import Branch
from .database import Record, in_batches
from .items import PRIVATE, Item, load_item, parse_id
from .schema import items, log_parts, observations, threads
from .storing import Draft, store

MAIN = "main"

_parent = threads.alias("parent")
_THREADS = (
    select(
        threads.c.id,
        threads.c.name,
        threads.c.audience,
        threads.c.head_id,
        items.c.position,
        items.c.time,
        _parent.c.name,
    )
    .select_from(threads)
    .outerjoin(items, items.c.id == threads.c.head_id)
    .outerjoin(_parent, _parent.c.id == threads.c.forked_from_id)
    .where(threads.c.name.is_not(None))
)
_BY_NAME = _THREADS.where(threads.c.name == bindparam("name"))
_BY_ID = _THREADS.where(threads.c.id == bindparam("id"))
_UPDATE = threads.update().where(threads.c.id == bindparam("thread"))


@dataclass(frozen=True)
class Thread:
    id: int
    name: str
    audience: str
    head_id: int | None
    messages: int
    last_time: datetime | None
    forked_from: str | None


class Threads:
    def __init__(self, record: Record) -> None:
        self._record = record

    def all(self) -> list[Thread]:
        with self._record.read() as db:
            return [_thread(row) for row in db.execute(_THREADS.order_by(items.c.time.desc()))]

    def get(self, name: str) -> Thread:
        with self._record.read() as db:
            return named(db, name)

    def ensure(self, name: str, audience: str = PRIVATE) -> Thread:
        """The thread of that name, made if there is none."""
        with self._record.read() as db:
            if thread := find(db, name):
                return thread
        with self._record.write() as db:
            return find(db, name) or create(db, name, audience)

    def create(self, name: str, audience: str = PRIVATE) -> Thread:
        with self._record.write() as db:
            return create(db, name, audience)

    def rename(self, name: str, new_name: str) -> Thread:
        with self._record.write() as db:
            thread = named(db, name)
            db.execute(_UPDATE, {"thread": thread.id, "name": _unused(db, new_name)})
            withdrawal.mark_changed(db)  # So that pages which other processes serve follow it.
            return by_id(db, thread.id)

    def history(self, name: str, limit: int, before: int | None = None) -> list[Item]:
        """The last `limit` messages, or those before the message with the id `before`."""
        with self._record.read() as db:
            thread = named(db, name)
            end = on_branch(db, thread, before).position - 1 if before else thread.messages
            found = Branch.ending_at(db, thread.head_id).messages(db, end - limit, end)
        return [message for message in found if message.text is not None]

    def following(self, name: str, limit: int, after: int) -> list[Item]:
        """The first `limit` messages after the one with the id `after`."""
        with self._record.read() as db:
            thread = named(db, name)
            start = on_branch(db, thread, after).position
            found = Branch.ending_at(db, thread.head_id).messages(db, start, start + limit)
        return [message for message in found if message.text is not None]

    def fork(self, name: str, new_name: str, at: int | None) -> Thread:
        """A thread that goes on from the end of that message's turn. Nothing is copied."""
        with self._record.write() as db:
            source = named(db, name)
            head_id = _end_of_turn(db, source, on_branch(db, source, at)) if at else source.head_id
            fork = create(db, new_name, source.audience)
            pointers = {"head_id": head_id, "forked_from_id": source.id}
            db.execute(_UPDATE, {"thread": fork.id, **pointers})
            return by_id(db, fork.id)

    def resolve_message(self, name: str, reference: str) -> int:
        """The id of a message in this thread, given that id or the one it was imported with."""
        with self._record.read() as db:
            in_thread = Branch.ending_at(db, named(db, name).head_id).condition()
            candidates = [items.c.external_id == reference]
            with suppress(InputError):
                candidates.insert(0, items.c.id == parse_id(reference))
            for matches in candidates:
                if found := db.scalar(select(items.c.id).where(in_thread, matches)):
                    return found
        raise InputError(f"Thread {name!r} has no message {reference!r}.")

    def delete(self, thread_id: int) -> list[int]:
        """Erase the thread's messages, but for those a fork stands on. Returns their ids."""
        with self._record.write() as db:
            remove_name(db, thread_id)
            _hand_over_to_forks(db, thread_id, after=0)
            own = select(items.c.id).where(items.c.thread_id == thread_id, items.c.position > 0)
            ids = list(db.scalars(own))
            # Retired first, so that a fact which another thread also states stays.
            withdrawal.retire(db, ids)
            withdrawal.erase(db, [*ids, *withdrawal.logged_through(db, ids)])
        self._record.scrub()
        return ids


def find(db: Connection, name: str) -> Thread | None:
    row = db.execute(_BY_NAME, {"name": checked_name(name, "thread")}).first()
    return _thread(row) if row else None


def by_id(db: Connection, thread_id: int) -> Thread:
    if row := db.execute(_BY_ID, {"id": thread_id}).first():
        return _thread(row)
    raise InputError("The thread was deleted.")


def thread_names(db: Connection, among: Iterable[Item]) -> dict[int, str]:
    ids = {item.thread_id for item in among}
    rows = db.execute(select(threads.c.id, threads.c.name).where(threads.c.id.in_(ids)))
    return {row.id: row.name for row in rows}


def create(db: Connection, name: str, audience: str = PRIVATE) -> Thread:
    row = {"name": _unused(db, name), "audience": audience, "created": datetime.now(UTC)}
    return by_id(db, db.execute(threads.insert().returning(threads.c.id), row).scalar_one())


def remove_name(db: Connection, thread_id: int) -> None:
    db.execute(_UPDATE, {"thread": thread_id, "name": None, "head_id": None})


def append(db: Connection, thread_id: int, messages: Sequence[Draft]) -> list[int]:
    """Add messages at the thread's head, wherever that is by now."""
    thread = by_id(db, thread_id)
    for message in messages:
        message.thread_id, message.audience = thread.id, thread.audience
    ids = store(db, messages, chain=(thread.head_id, thread.messages))
    db.execute(_UPDATE, {"thread": thread.id, "head_id": ids[-1]})
    return ids


def rewind(db: Connection, thread_id: int, first: Item) -> Sequence[int]:
    """End the thread before that message. Returns the ids of those that no thread holds now."""
    db.execute(_UPDATE, {"thread": thread_id, "head_id": first.parent_id})
    _hand_over_to_forks(db, thread_id, after=first.position - 1)
    dropped = (items.c.thread_id == thread_id, items.c.position >= first.position)
    return db.scalars(select(items.c.id).where(*dropped, ~items.c.replaced)).all()


def take_over(db: Connection, thread_id: int, held: Sequence[Item], free: Sequence[Item]) -> None:
    """Go on from the thread's head through messages that other threads hold, then free ones."""
    own = (items.c.thread_id == thread_id, items.c.position > 0, ~items.c.replaced)
    # A thread's own messages form a single line, so another's cannot stand between them.
    has_own = db.scalar(select(items.c.id).where(*own).limit(1))
    taken = [*held, *free] if has_own else free
    for batch in in_batches([each.id for each in taken]):
        _move(db, items.c.id.in_(batch), thread_id)
    db.execute(_UPDATE, {"thread": thread_id, "head_id": [*held, *free][-1].id})


def move_to_end(db: Connection, thread_id: int, message_ids: Sequence[int]) -> None:
    """Put stored messages that have no followers at the thread's head."""
    for message_id in message_ids:
        thread = by_id(db, thread_id)
        place = {"parent_id": thread.head_id, "position": thread.messages + 1}
        db.execute(items.update().where(items.c.id == message_id).values(place))
        db.execute(_UPDATE, {"thread": thread_id, "head_id": message_id})


def _hand_over_to_forks(db: Connection, thread_id: int, after: int) -> None:
    """Give the messages past `after` that forks stand on to the fork that needs most of them."""
    # Only a fork, or a thread that was forked, can stand on another thread's messages.
    related = threads.c.forked_from_id.is_not(None) | threads.c.id.in_(
        select(_parent.c.forked_from_id)
    )
    heads = select(threads.c.id, threads.c.head_id).where(related, threads.c.id != thread_id)
    needs = [
        (segment.last, heir)
        for heir, head_id in db.execute(heads).all()
        for segment in Branch.ending_at(db, head_id).segments
        if segment.thread_id == thread_id and segment.last > after
    ]
    if not needs:
        return
    last, heir = max(needs)
    shared = (
        items.c.thread_id == thread_id,
        items.c.position.between(after + 1, last),
        ~items.c.replaced,
    )
    _move(db, and_(*shared), heir)


def _move(db: Connection, which: ColumnElement[bool], thread_id: int) -> None:
    """Give these messages to the thread, with the log's entries that end at them."""
    moved = select(items.c.id).where(which)
    logged = select(observations.c.item_id).join(log_parts).where(log_parts.c.through_id.in_(moved))
    db.execute(items.update().where(items.c.id.in_(logged)).values(thread_id=thread_id))
    db.execute(items.update().where(which).values(thread_id=thread_id))


def _thread(row: Sequence) -> Thread:
    thread_id, name, audience, head_id, length, last_time, parent = row
    return Thread(thread_id, name, audience, head_id, length or 0, last_time, parent)


def named(db: Connection, name: str) -> Thread:
    if thread := find(db, name):
        return thread
    names = db.scalars(select(threads.c.name).where(threads.c.name.is_not(None))).all()
    hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, names, 1))
    raise InputError(f"There is no thread named {name!r}.{hint}")


def _unused(db: Connection, name: str) -> str:
    if find(db, name):
        raise InputError(f"There is already a thread named {name!r}.")
    return checked_name(name, "thread")


def on_branch(db: Connection, thread: Thread, message_id: int) -> Item:
    message = load_item(db, message_id)
    branch = Branch.ending_at(db, thread.head_id)
    if message.replaced or not branch.holds(message.thread_id, message.position):
        raise InputError(f"Message {message_id} is not in thread {thread.name!r}.")
    return message


def _end_of_turn(db: Connection, thread: Thread, message: Item) -> int:
    branch = Branch.ending_at(db, thread.head_id)
    following = branch.messages(db, message.position, message.position + 1)
    answered = message.role == "user" and following and following[0].role == "assistant"
    return following[0].id if answered else message.id
