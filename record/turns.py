"""Stores the ends of a turn, the message and the reply, and what the agent says unasked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, select

from ..config.errors import InputError
from ..config.limits import MESSAGE_CHARS, storable
from . import old_branches, threads
from .branches import Branch
from .database import Record
from .details import DocumentDetail, MessageDetail
from .items import BLANK, Item, load_item, load_items
from .old_branches import Leaving
from .runs import journal, ledger
from .runs.reports import route_of
from .runs.run import INSIDE, NOTHING_TO_SAY, WORK, Run, Status, Terms
from .schema import items, sources
from .storing import Draft, set_detail, store
from .withdrawal import erasures_so_far

WITHHELD = "[This reply was not kept: something was erased while it was being written.]"
NEEDS_APPROVAL = "I need your approval to run {}."
GOES_ON_LATER = "I will go on at {}."

_WAITING_NOTES = {
    NEEDS_APPROVAL: (r"`[\w.-]+`(?:, `[\w.-]+`)*", "asked the owner to approve {}"),
    GOES_ON_LATER: (r"\d\d:\d\d", "told the owner that the turn goes on at {}"),
}


@dataclass(frozen=True)
class Retry:
    """Say one of the owner's messages again, in place of it and of all that followed."""

    message_id: int | None = None
    """By default, the last."""
    accepted: Leaving | None = None
    """If given, it is refused when more than this would leave."""


@dataclass(frozen=True)
class Opening:
    """What begins a run."""

    message: Draft
    terms: Terms = field(default_factory=Terms)
    enclosures: Sequence[Draft] = ()
    """Forwarded words and attachments. Only this turn's prompt holds them."""
    retry: Retry | None = None
    parent_id: int | None = None
    status: Status = "running"
    """No worker takes up a run that is `waiting` with nothing to wake it."""


def from_owner(text: str) -> Draft:
    return Draft("message", text, "owner", role="user", speaker="user")


def from_agent(
    text: str, *, tainted: bool = True, channel: str = "", files: Sequence[str] = ()
) -> Draft:
    return Draft(
        "message",
        text,
        "agent",
        role="assistant",
        speaker="assistant",
        detail=MessageDetail(channel=channel, files=files),
        tainted=tainted,
    )


def split_waiting_notice(reply: str) -> tuple[str, str]:
    """The model's own words in a reply, and a note in place of what a parked turn adds to them.

    Shown that notice as its own words, a model writes it instead of calling the tool.
    """
    for notice, (pattern, note) in _WAITING_NOTES.items():
        opening = notice.partition("{}")[0]
        before, found, rest = reply.rpartition(opening)
        if found and (filled := re.fullmatch(rf"({pattern})\.(\n\nIn doubt: .*)?", rest, re.S)):
            own_words = before.rstrip() + (filled[2] or "")
            return own_words.strip(), f"[The system {note.format(filled[1])}.]"
    return reply, ""


def checked_message(text: str) -> str:
    if len(text) > MESSAGE_CHARS:
        raise InputError(f"A message holds at most {MESSAGE_CHARS:,} characters.")
    if not (text := storable(text)).strip():
        raise InputError("The message is empty.")
    return text


def keyed(db: Connection, key: bytes | None) -> Item | None:
    """The message that was stored under this key."""
    found = key and db.scalar(select(items.c.id).where(items.c.import_key == key))
    return load_item(db, found) if found else None


def enclosed_in(db: Connection, message: Item) -> list[Item]:
    found = load_items(db, MessageDetail.of(message.detail).enclosed)
    return [found[key] for key in sorted(found) if found[key].text is not None]


def open_run(record: Record, thread_id: int, opening: Opening) -> Run:
    with record.write() as db:
        return begin_run(db, thread_id, opening)


def begin_run(db: Connection, thread_id: int, opening: Opening) -> Run:
    """Store the message and begin its run, or take up the run of the same message sent before."""
    branch_id = None
    if opening.retry:
        opening, branch_id = _said_again(db, thread_id, opening, opening.retry)
    message = keyed(db, opening.message.import_key) or _unanswered(db, thread_id, opening)
    message = message or store_message(db, thread_id, opening)
    if branch_id and opening.status == "running":
        old_branches.await_reply(db, branch_id, message.id)
    if not ledger.find(db, message.id):
        return ledger.begin(db, message, opening.terms, opening.parent_id, opening.status)
    ledger.update(db, message.id, status=opening.status, terms=ledger.stored(opening.terms))
    return ledger.get(db, message.id)


def conclude_retry(db: Connection, run_id: int) -> list[Item]:
    """Let a retry take its old branch's place, or put that back. Returns what is back."""
    back = old_branches.conclude(db, ledger.get(db, run_id))
    if back is not None:
        end_baseless_runs(db)
    return back or []


def store_message(db: Connection, thread_id: int, opening: Opening) -> Item:
    if opening.terms.schedule:  # So that the turn is erased with its schedule.
        opening.message.derived_from = [opening.terms.schedule]
        opening.message.tainted = not load_item(db, opening.terms.schedule).is_trusted
    if opening.terms.driver == "job":  # What a job is told to do says nothing about anyone.
        opening.message.mined = False
    (message_id,) = threads.append(db, thread_id, [opening.message])
    if opening.enclosures:
        placed = {"thread_id": thread_id, "audience": opening.message.audience}
        drafts = [
            replace(each, **placed, derived_from=[message_id, *each.derived_from])
            for each in opening.enclosures
        ]
        detail = MessageDetail.of(load_item(db, message_id).detail)
        set_detail(db, message_id, replace(detail, enclosed=store(db, drafts)))
    return load_item(db, message_id)


def store_reply(record: Record, run_id: int, reply: Draft, erasures: int, status: Status) -> int:
    """Store the reply and return its id. A turn that is stopped as it ends still gets only one.

    `erasures` is how many there had been when the turn began.
    """
    with record.write() as db:
        run = ledger.get(db, run_id)
        if run.reply_id and run.status in ("done", "blocked"):
            return run.reply_id
        if erasures != erasures_so_far(db) and _read_what_is_erased(db, run_id, reply):
            reply = replace(reply, text=WITHHELD, detail=None)
        reply_id = say_in_run(db, run, reply)
        ledger.update(db, run_id, reply_id=reply_id, status=status if run.is_active else run.status)
        if run.is_active:
            conclude_retry(db, run_id)
        return reply_id


def say_in_run(db: Connection, run: Run, said: Draft) -> int:
    """Append it to the run's thread and, for a task or a job, to the one that it reports to."""
    detail = said.detail if isinstance(said.detail, MessageDetail) else MessageDetail()
    channel = INSIDE if run.parent_id else run.terms.channel
    here = replace(said, detail=replace(detail, run=run.id, channel=channel or detail.channel))
    if channel == INSIDE or threads.by_id(db, run.thread_id).head_id != run.id:
        # Its place does not show what it answers, and it must go when that does.
        here.derived_from, here.recalled = [run.id], [*set(said.recalled) - {run.id}]
    (said_id,) = threads.append(db, run.thread_id, [here])
    is_quiet = run.is_scheduled and said.text == NOTHING_TO_SAY and not detail.files
    if not is_quiet and (route := route_of(db, run)):
        text, tainted = f"{route.sender}: {said.text}", said.tainted is not False
        report = from_agent(text, tainted=tainted, channel=route.channel, files=detail.files)
        thread = threads.find(db, route.thread) or threads.create(db, route.thread)
        threads.append(db, thread.id, [replace(report, derived_from=[said_id])])
    return said_id


def end_baseless_runs(db: Connection) -> None:
    """Cancel runs whose message is taken back, or that wait though it or their call is erased.

    One that is running sees an erasure at its next step: it may be the one that is erasing.
    """
    for run in ledger.all_active(db):
        message, calls = load_item(db, run.id), journal.calls_of(journal.read(db, run.id))
        is_erased = message.text is None or any(not (each.id or each.outcome) for each in calls)
        if (is_erased and run.status == "waiting") or (message.replaced and message.text):
            ledger.abandon(db, run.id, "cancelled")


def _said_again(
    db: Connection, thread_id: int, opening: Opening, retry: Retry
) -> tuple[Opening, int]:
    """The opening, completed from the old message, and the branch that is set aside for it."""
    thread = threads.by_id(db, thread_id)
    old = old_branches.retried_message(db, thread, retry.message_id)
    branch_id, _ = old_branches.cut(db, thread, old.position - 1, retry.accepted)
    enclosures = [
        Draft(e.kind, e.text or "", e.origin, detail=DocumentDetail.of(e.detail))
        for e in enclosed_in(db, old)
    ]
    if (before := ledger.find(db, old.id)) and before.terms.topology == WORK:
        opening = replace(opening, terms=replace(opening.terms, topology=WORK))
    reruns = MessageDetail.of(old.detail).reruns or (old.id if old.thread_id != thread_id else None)
    message = replace(opening.message, text=opening.message.text or old.text)
    if reruns:
        message.detail = MessageDetail(reruns=reruns)
    return replace(opening, message=message, enclosures=opening.enclosures or enclosures), branch_id


def _unanswered(db: Connection, thread_id: int, opening: Opening) -> Item | None:
    """The thread's last message, if the owner is only sending it again after a failure."""
    new, head_id = opening.message, threads.by_id(db, thread_id).head_id
    if not head_id or opening.retry or opening.enclosures or new.import_key or new.role != "user":
        return None
    head = load_item(db, head_id)
    same = (head.role, head.text, head.thread_id) == ("user", new.text, thread_id)
    return head if same and head.external_id is None else None


def _read_what_is_erased(db: Connection, message_id: int, reply: Draft) -> bool:
    results = select(sources.c.item_id).where(sources.c.source_id == message_id, sources.c.derived)
    in_prompt = Branch.ending_at(db, message_id).condition() | items.c.id.in_(reply.recalled)
    in_prompt |= items.c.id.in_(results)
    lost_words = items.c.text.is_(None) | items.c.text.contains(BLANK)
    return bool(db.scalar(select(items.c.id).where(in_prompt, lost_words).limit(1)))
