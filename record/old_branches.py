"""Old branches: what a retry or an edit took out of a thread, kept so that it can be had back.

A retry's prompt must not hold the branch that it replaces, so that is set aside as the retry
begins. Until the retry has a reply the thread still shows it, and if none comes it is put back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from itertools import islice, takewhile

from sqlalchemy import Connection, Row, bindparam, select

from ..config.errors import InputError
from ..config.wording import counted
from . import set_aside, threads
from .branches import Branch
from .details import MessageDetail
from .items import Item, load_item, parse_id
from .projections import projections_of
from .runs import journal, ledger
from .runs.run import Run
from .schema import items, old_branches
from .threads import Thread

_OF_RUN = select(old_branches).where(old_branches.c.run_id == bindparam("run"))
_PENDING = select(old_branches).where(
    old_branches.c.run_id > 0, old_branches.c.thread_id == bindparam("thread")
)


@dataclass(frozen=True)
class Leaving:
    """What would leave a thread and recall, beside the one message and its reply."""

    later_messages: int = 0
    facts: int = 0
    reminders: int = 0
    """Scheduled jobs count too."""
    tasks: int = 0
    """Those under way, which are stopped."""

    def exceeds(self, accepted: "Leaving") -> bool:
        return any(a > b for a, b in zip(astuple(self), astuple(accepted), strict=True))

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __str__(self) -> str:
        nouns = ("later message", "fact", "reminder", "running task")
        counts = zip(astuple(self), nouns, strict=True)
        parts = [counted(count, noun) for count, noun in counts if count]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing more"

    @property
    def warning(self) -> str:
        return f"This sets aside {self}, in a branch that you can restore."


class ConfirmationNeeded(InputError):
    """Nothing was changed, since more would leave than the owner has agreed to."""

    def __init__(self, leaving: Leaving) -> None:
        super().__init__(f"{leaving.warning} That was not confirmed, so nothing was changed.")
        self.leaving = leaving


@dataclass(frozen=True)
class OldBranch:
    id: str
    thread: str
    time: datetime
    """When it was set aside."""
    messages: int
    first: str
    """The text of its first message."""
    last: str


def retried_message(db: Connection, thread: Thread, message_id: int | None) -> Item:
    """The owner's message that a retry would say again; by default, the last."""
    if message_id is None:
        on_branch = Branch.ending_at(db, thread.head_id).condition()
        newest = select(items.c.id).where(on_branch, items.c.role == "user")
        message_id = db.scalar(newest.order_by(items.c.position.desc()).limit(1))
        if message_id is None:
            raise InputError(f"You have said nothing in thread {thread.name!r} yet.")
    message = threads.on_branch(db, thread, message_id)
    if message.role != "user" or message.text is None:
        raise InputError(f"Message {message.id} is not one of yours, so it cannot be retried.")
    return message


def preview_retry(db: Connection, thread_id: int, message_id: int | None) -> tuple[Item, Leaving]:
    """The message, and what would leave with it. It is tried and undone, so `db` must write."""
    thread = threads.by_id(db, thread_id)
    message = retried_message(db, thread, message_id)
    with db.begin_nested() as trial:
        _, leaving = cut(db, thread, message.position - 1)
        trial.rollback()
    return message, leaving


def cut(
    db: Connection, thread: Thread, after: int, accepted: Leaving | None = None
) -> tuple[int, Leaving]:
    """Set aside the messages past that position. Returns the old branch's id, and what left."""
    line = _line_after(db, thread.head_id, after)
    gone = set_aside.take_out(db, threads.rewind(db, thread.id, line[0]), [m.id for m in line])
    leaving = _count(db, line, gone)
    if accepted is not None and leaving.exceeds(accepted):
        raise ConfirmationNeeded(leaving)
    row = {"thread_id": thread.id, "first_id": line[0].id, "head_id": line[-1].id}
    new = old_branches.insert().values(**row, time=datetime.now(UTC))
    return db.execute(new.returning(old_branches.c.id)).scalar_one(), leaving


def await_reply(db: Connection, branch_id: int, run_id: int | None) -> None:
    """Note that the branch is to be put back unless this run gets a reply."""
    db.execute(old_branches.update().where(old_branches.c.id == branch_id).values(run_id=run_id))


def conclude(db: Connection, run: Run) -> list[Item] | None:
    """Put the old branch back if this retry has ended with no reply, or only a stopped one.

    Returns what is back, which is nothing if the retry has taken its place. None if the run is no
    retry or is still under way.
    """
    old = db.execute(_OF_RUN, {"run": run.id}).first()
    if not old or (run.is_active and not run.reply_id):
        return None
    await_reply(db, old.id, None)
    if run.status not in ("failed", "cancelled") or not run.thread:
        was_unanswered = old.first_id == old.head_id
        if was_unanswered and load_item(db, old.first_id).text == load_item(db, run.id).text:
            db.execute(old_branches.delete().where(old_branches.c.id == old.id))
        return []
    thread, message = threads.by_id(db, run.thread_id), load_item(db, run.id)
    line = _line_after(db, thread.head_id, message.position - 1)
    # A reminder that came meanwhile is no part of the attempt.
    unasked = [*takewhile(lambda each: _is_unasked(each, run.id), reversed(line))][::-1]
    attempt_id, back = restore(db, old.id)
    this = old_branches.c.id == attempt_id
    attempt = line[: len(line) - len(unasked)]
    is_new = len(attempt) > 1 or message.text != load_item(db, old.first_id).text
    if is_new or journal.read(db, run.id):
        db.execute(old_branches.update().where(this).values(head_id=attempt[-1].id))
    else:
        db.execute(old_branches.delete().where(this))
    if moved := [each.id for each in unasked if load_item(db, each.id).replaced]:
        threads.move_to_end(db, thread.id, moved)
        back += set_aside.put_back(db, moved)
    return back


def restore(
    db: Connection, branch_id: int, accepted: Leaving | None = None
) -> tuple[int | None, list[Item]]:
    """Make it the thread's branch again, and set aside what has followed in its place.

    Returns the id of that branch, if there is one, and all that is back.
    """
    old = _row(db, branch_id)
    thread = threads.by_id(db, old.thread_id)
    current = Branch.ending_at(db, thread.head_id)

    def is_apart(message: Item) -> bool:
        return message.replaced or not current.holds(message.thread_id, message.position)

    line = [*takewhile(is_apart, _ancestry(db, old.head_id))][::-1]
    db.execute(old_branches.delete().where(old_branches.c.id == branch_id))
    if not line:
        return None, []
    after, replaced_id = line[0].position - 1, None
    if thread.messages > after:
        replaced_id, _ = cut(db, thread, after, accepted)
    retired = [*takewhile(lambda each: each.replaced, reversed(line))][::-1]
    threads.take_over(db, thread.id, line[: len(line) - len(retired)], retired)
    return replaced_id, set_aside.put_back(db, [each.id for each in retired])


def thread_of(db: Connection, branch_id: int) -> Thread:
    return threads.by_id(db, _row(db, branch_id).thread_id)


def of_thread(db: Connection, thread: Thread, limit: int) -> list[OldBranch]:
    """The thread's old branches, the newest first."""
    concluded = (old_branches.c.thread_id == thread.id, old_branches.c.run_id.is_(None))
    query = (
        select(old_branches.c.id, old_branches.c.time)
        .where(*concluded)
        .order_by(old_branches.c.id.desc())
    )
    return [
        OldBranch(str(key), thread.name, time, len(said), said[0].text or "", said[-1].text or "")
        for key, time in db.execute(query.limit(limit)).all()
        if (said := messages_of(db, key))
    ]


def any_in(db: Connection, thread_id: int) -> bool:
    concluded = (old_branches.c.thread_id == thread_id, old_branches.c.run_id.is_(None))
    return db.scalar(select(old_branches.c.id).where(*concluded).limit(1)) is not None


def messages_of(db: Connection, branch_id: int) -> list[Item]:
    old = _row(db, branch_id)
    line = _line_after(db, old.head_id, load_item(db, old.first_id).position - 1)
    return [each for each in line if each.text is not None]


def history_under_retry(
    db: Connection, thread_id: int, limit: int, before: str | None
) -> list[Item] | None:
    """The thread as it stands until its retry has a reply. None if no retry is under way."""
    if not (old := db.execute(_PENDING, {"thread": thread_id}).first()):
        return None
    last = load_item(db, parse_id(before)).parent_id if before else old.head_id
    return [each for each in islice(_ancestry(db, last), limit) if each.text is not None][::-1]


def _row(db: Connection, branch_id: int) -> Row:
    if row := db.execute(select(old_branches).where(old_branches.c.id == branch_id)).first():
        return row
    raise InputError(f"There is no old branch {branch_id}.")


def _ancestry(db: Connection, message_id: int | None) -> Iterator[Item]:
    """The message, then each one before it, whether set aside or not."""
    while message_id:
        yield (message := load_item(db, message_id))
        message_id = message.parent_id


def _line_after(db: Connection, head_id: int | None, position: int) -> list[Item]:
    return [*takewhile(lambda each: each.position > position, _ancestry(db, head_id))][::-1]


def _is_unasked(message: Item, run_id: int) -> bool:
    return message.role == "assistant" and MessageDetail.of(message.detail).run != run_id


def _count(db: Connection, line: Sequence[Item], gone: Sequence[Item]) -> Leaving:
    first, *rest = line

    def is_its_reply(message: Item) -> bool:
        follows = message.role == "assistant" and message.parent_id == first.id
        return follows or MessageDetail.of(message.detail).run == first.id

    kept = [each for each in gone if each.text is not None]
    reminders = [each.id for each in kept if each.kind == "schedule"]
    runs = (ledger.find(db, each.id) for each in kept if each.role == "other")
    return Leaving(
        sum(1 for each in rest if each.text and not each.replaced and not is_its_reply(each)),
        sum(1 for each in kept if each.kind == "fact"),
        sum(each.count_reminders(db, reminders) for each in projections_of(db)),
        sum(1 for run in runs if run and run.is_task and run.is_active),
    )
