"""Calls that wait for the owner's word, and what the owner has allowed for good."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...config.limits import APPROVAL_HOURS
from ..record.items import load_item, load_items, parse_id
from . import journal, ledger
from .journal import Call
from .reports import route_of
from .tables import allowances, approvals

Decision = Literal["once", "run", "always", "family", "deny"]

ANYWHERE = "anywhere"
NOWHERE = "nowhere"
"""The situation of a question that is asked each time."""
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
    expires: datetime
    status: Literal["pending", "allowed", "denied", "expired"]


def ask(db: Connection, call: Call, question: Question) -> Approval:
    expires = datetime.now(UTC) + timedelta(hours=APPROVAL_HOURS)
    row = {"run_id": call.run_id, "number": call.number, "status": "pending", "expires": expires}
    made = approvals.insert().returning(approvals.c.id)
    return get(db, db.execute(made, {**row, **vars(question)}).scalar_one())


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


def decide(db: Connection, approval_id: int, decision: Decision) -> Approval:
    if decision not in get_args(Decision):
        raise InputError(f"{decision!r} is not one of {', '.join(get_args(Decision))}.")
    row = _row(db, approval_id)
    approval = _approval(db, row)
    if approval.status != "pending":
        raise InputError(f"Approval {approval_id} is closed: {approval.status}.")
    if decision == "family":
        if not approval.family:
            raise InputError(f"{approval.tool} is not one of a server's read-only tools.")
        allow(db, approval.family, ANYWHERE)
    elif decision in ("always", "run") and row.situation != NOWHERE:
        run = ledger.get(db, approval.run_id)
        if decision == "always" and not run.is_task:
            allow(db, approval.tool, row.situation)
        else:  # No task comes again, so there "always" is until it ends.
            wider = replace(run.terms, grants=[*run.terms.grants, approval.tool])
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


def _approval(db: Connection, row: Any) -> Approval:
    run = ledger.get(db, row.run_id)
    route = route_of(db, run)
    call = journal.calls_of(journal.read(db, run.id))[row.number]
    is_void = not call.id or load_item(db, run.id).replaced or row.expires < datetime.now(UTC)
    return Approval(
        row.id,
        run.id,
        route.thread if route else run.thread,
        route.channel if route else run.terms.channel,
        call.tool,
        row.family,
        call.arguments,
        row.risk,
        row.reason + _named_memories(db, call),
        row.expires,
        "expired" if row.status == "pending" and is_void else row.status,
    )


def _named_memories(db: Connection, call: Call) -> str:
    """Ids say nothing to the owner, so the question shows what they stand for."""
    ids: list[int] = []
    for each in json.loads(call.arguments).get("ids") or () if call.tool == "memory_forget" else ():
        with suppress(InputError):
            ids.append(parse_id(each))
    named = load_items(db, ids[:20]).values()
    return "".join(f"\n#{each.id}: {' '.join((each.text or '').split())[:200]}" for each in named)
