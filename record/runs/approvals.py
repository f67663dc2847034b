"""Calls that wait for the owner's word, and what the owner has allowed for good."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...config.limits import APPROVAL_HOURS
from ..items import load_item, load_items, parse_id
from ..listing import CHANGED, Listing
from . import journal, ledger
from .journal import Call
from .reports import route_of
from .run import Status
from .tables import allowances, approvals, turn_runs

Decision = Literal["once", "run", "always", "family", "deny"]

ANYWHERE = "anywhere"
NOWHERE = "nowhere"
"""The situation of a question that is asked each time."""
ON_SITE = "site "
"""The start of the situation of a question about one web site, which follows it."""
_ROWS_IN_REASON = 200
_SUBJECT = re.compile(r"^About #(\d+)$", re.MULTILINE)
_SUBJECT_CHARS = 100
_HEAD_START_SECONDS = 5
"""Whoever answered goes on with the run. If that process dies first, a worker does."""


@dataclass(frozen=True)
class Question:
    """Why a call cannot run unasked."""

    risk: str
    family: str | None
    situation: str
    """Where an answer of "always" will hold."""
    reason: str

    def about(self, item_ids: Iterable[int | str]) -> "Question":
        """With the items that the call names. Only ids are stored, so erasure has nothing to do."""
        named = (f"\nAbout #{parse_id(each)}" for each in item_ids if each)
        return replace(self, reason=self.reason + "".join(named))


@dataclass(frozen=True)
class Approval:
    id: int
    run_id: int
    thread: str
    channel: str
    tool: str
    family: str | None
    arguments: str
    """JSON. Exactly this is what runs."""
    risk: str
    reason: str
    """Why it asks and, if the call erases, what."""
    expires: datetime
    status: Literal["pending", "allowed", "denied", "expired"]
    preview: Listing | None = None
    """All that the call would erase. Exactly what is ticked in it goes."""
    warning: str = field(default="", repr=False)
    """The reason without that list."""
    each_time: bool = False
    """Whether an answer can cover only this call, so that "run" and "always" mean "once"."""
    site: str | None = None
    """The one web site for which "run" allows the tool. "always" then means "run"."""


def grant_of(tool: str, site: str | None) -> str:
    """The entry in a run's grants that allows a tool, on one site or anywhere."""
    return f"{tool} on {site}" if site else tool


def ask(db: Connection, call: Call, question: Question, preview: Listing | None = None) -> Approval:
    expires = datetime.now(UTC) + timedelta(hours=APPROVAL_HOURS)
    row = {"run_id": call.run_id, "number": call.number, "status": "pending", "expires": expires}
    row["preview"] = preview and asdict(preview)
    made = approvals.insert().returning(approvals.c.id)
    return get(db, db.execute(made, {**row, **vars(question)}).scalar_one())


def ask_again(db: Connection, call: Call, answered: Approval, preview: Listing) -> Approval:
    """Replace the question. Its new id keeps a card with the old list from answering it."""
    row = _row(db, answered.id)
    db.execute(approvals.delete().where(approvals.c.id == row.id))
    reason = f"{CHANGED} {row.reason.removeprefix(CHANGED).strip()}"
    return ask(db, call, Question(row.risk, row.family, row.situation, reason), preview)


def of_call(db: Connection, call: Call) -> Approval | None:
    this = (approvals.c.run_id == call.run_id, approvals.c.number == call.number)
    row = db.execute(select(approvals).where(*this)).first()
    return _approval(db, row) if row else None


def get(db: Connection, approval_id: int) -> Approval:
    return _approval(db, _row(db, approval_id))


def pending(db: Connection, run_id: int | None = None) -> list[Approval]:
    query = select(approvals).where(approvals.c.status == "pending").order_by(approvals.c.id)
    rows = db.execute(query.where(approvals.c.run_id == run_id) if run_id else query).all()
    return [found for row in rows if (found := _approval(db, row)).status == "pending"]


def unfinished_askers(db: Connection, thread_id: int) -> list[tuple[int, Status]]:
    """The thread's runs that asked for approval and still wait, or ended with no last reply."""
    query = select(turn_runs.c.id, turn_runs.c.status).where(
        turn_runs.c.status.in_(("waiting", "cancelled", "failed")),
        turn_runs.c.thread_id == thread_id,
        select(approvals.c.id).where(approvals.c.run_id == turn_runs.c.id).exists(),
    )
    return [(row.id, row.status) for row in db.execute(query.order_by(turn_runs.c.id))]


def decide(
    db: Connection, approval_id: int, decision: Decision, keep: Sequence[str] | None = None
) -> Approval:
    """Store the owner's answer. `keep` names the rows of its preview that are to stay."""
    if decision not in get_args(Decision):
        raise InputError(f"{decision!r} is not one of {', '.join(get_args(Decision))}.")
    row = _row(db, approval_id)
    approval = _approval(db, row)
    if approval.status != "pending":
        raise InputError(f"Approval {approval_id} is closed: {approval.status}.")
    if keep and not approval.preview:
        raise InputError(f"Approval {approval_id} lists nothing that could be kept.")
    preview = approval.preview
    if preview and preview.rows and keep is not None:
        preview = replace(preview, keep=[]).without(keep)
    stored = asdict(preview) if preview and decision != "deny" else None
    db.execute(approvals.update().where(approvals.c.id == approval_id).values(preview=stored))
    if decision == "family":
        if not approval.family:
            raise InputError(f"{approval.tool} is not one of a server's read-only tools.")
        allow(db, approval.family, ANYWHERE)
    elif decision in ("always", "run") and row.situation != NOWHERE:
        run = ledger.get(db, approval.run_id)
        if decision == "always" and not (run.is_task or approval.site):
            allow(db, approval.tool, row.situation)
        else:  # No task comes again, so there "always" is until it ends.
            grant = grant_of(approval.tool, approval.site)
            wider = replace(run.terms, grants=[*run.terms.grants, grant])
            ledger.update(db, run.id, terms=ledger.stored(wider))
    close(db, approval_id, "denied" if decision == "deny" else "allowed")
    ledger.update(db, approval.run_id, wake=time.time() + _HEAD_START_SECONDS)
    return get(db, approval_id)


def close(db: Connection, approval_id: int, status: str) -> None:
    db.execute(approvals.update().where(approvals.c.id == approval_id).values(status=status))


def allowed(db: Connection) -> set[tuple[str, str]]:
    """Each tool or family that runs unasked, with the situation in which it does."""
    return {(row.name, row.situation) for row in db.execute(select(allowances))}


def allow(db: Connection, name: str, situation: str) -> None:
    if (name, situation) not in allowed(db):
        db.execute(allowances.insert(), {"name": name, "situation": situation})


def revoke(db: Connection, name: str) -> None:
    if not db.execute(allowances.delete().where(allowances.c.name == name)).rowcount:
        raise InputError(f"{name!r} was not allowed for good. See `everthread approvals allowed`.")


def _row(db: Connection, approval_id: int) -> Any:
    if row := db.execute(select(approvals).where(approvals.c.id == approval_id)).first():
        return row
    raise InputError(f"There is no approval {approval_id}.")


def _quoted(db: Connection, item_id: int) -> str:
    """A line with the start of an item's text."""
    item = load_items(db, [item_id]).get(item_id)
    if not (item and item.text):
        return f"About #{item_id}, which is not in memory."
    said = f"{item.speaker}: {item.text}" if item.role == "other" else item.text
    line = "".join(filter(str.isprintable, " ".join(said.split())))
    return f"About #{item_id}: “{line[:_SUBJECT_CHARS]}{'…' if line[_SUBJECT_CHARS:] else ''}”"


def _approval(db: Connection, row: Any) -> Approval:
    run = ledger.get(db, row.run_id)
    route = route_of(db, run)
    call = journal.calls_of(journal.read(db, run.id))[row.number]
    is_void = not call.id or load_item(db, run.id).replaced or row.expires < datetime.now(UTC)
    preview = Listing.from_json(row.preview) if row.preview else None
    reason = _SUBJECT.sub(lambda found: _quoted(db, int(found[1])), row.reason)
    return Approval(
        row.id,
        run.id,
        route.thread if route else run.thread,
        route.channel if route else run.terms.channel,
        call.tool,
        row.family,
        call.arguments,
        row.risk,
        f"{row.reason}\n{preview.text(stop=_ROWS_IN_REASON)}" if preview else reason,
        row.expires,
        "expired" if row.status == "pending" and is_void else row.status,
        preview,
        row.reason,
        each_time=row.situation == NOWHERE,
        site=row.situation.removeprefix(ON_SITE) if row.situation.startswith(ON_SITE) else None,
    )
