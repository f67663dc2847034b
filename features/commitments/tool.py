"""The model's tool for commitments."""

import asyncio
from functools import partial
from typing import Literal

from ...config.errors import InputError
from ...memory.facts.claims import is_quoted
from ...record.jobs import NotNow
from ...tools.tool import Tool, ToolContext, no_objection
from . import judging, store
from .book import CommitmentBook
from .lines import full_line
from .store import Commitment, State, Who

_CLOSED_SHOWN = 20
_BY_HAND = "Nothing was changed. The owner can do it with /commitments."


async def commitments(
    context: ToolContext,
    action: Literal["list", "open", "done", "dropped"],
    id: int | str = "",
    what: str = "",
    who: Who = "owner",
    due: str = "",
    quote: str = "",
) -> str:
    """List commitments, or set one's state if asked to. Talk also updates them by itself.

    open with no id adds one. who: owner, owed (to them) or agent (you). due: YYYY-MM-DD.
    quote: the words of the owner's newest message that say so.
    """
    book = CommitmentBook(context.memory)
    if action == "list":
        closed = await asyncio.to_thread(book.all, "closed", _CLOSED_SHOWN)
        return _shown(context, [*await asyncio.to_thread(book.all), *closed]) or "There are none."
    if not id and action != "open":
        raise InputError("Give the #id of the commitment.")
    known = await asyncio.to_thread(book.get, id) if id else None
    who, taint = known.who if known else who, context.taint
    message = await asyncio.to_thread(lambda: taint.message)
    if who == "agent" and not await asyncio.to_thread(_met_outside_text, context):
        return await asyncio.to_thread(_change, context, known, who, action, what, due)
    if message.origin != "owner":
        raise InputError(f"Only the owner's own words can do that. {_BY_HAND}")
    if taint.tainted:
        return await _read_owner_alone(context)
    if not is_quoted(quote, message.text):
        raise InputError("quote must be words of the owner's newest message, copied exactly.")
    return await asyncio.to_thread(_change, context, known, who, action, what, due)


async def _read_owner_alone(context: ToolContext) -> str:
    """Outside text may have dictated the call, so do what a reading without it finds instead."""
    ask = partial(context.host.consult, tier="fast")
    try:
        touched = await judging.judge(context.memory, ask, [context.taint.message])
    except NotNow as why:
        raise InputError(f"Try again: {why}.") from None
    if not touched:
        raise InputError(f"The owner's own message does not say that. {_BY_HAND}")
    book = CommitmentBook(context.memory)
    found = [await asyncio.to_thread(book.get, key) for key in touched]
    return f"Going by the owner's own message:\n{_shown(context, found)}"


def _met_outside_text(context: ToolContext) -> bool:
    with context.memory.record.read() as db:
        return judging.met_outside_text(db, context.run.id)


def _change(
    context: ToolContext, known: Commitment | None, who: Who, state: State, what: str, due: str
) -> str:
    if due and not store.read_due(due):
        raise InputError("Give due as YYYY-MM-DD.")
    message, is_worded = context.taint.message, not known or (what and state == "open")
    change = store.CommitmentChange(
        who,
        state,
        max(message.time, known.changed) if known else message.time,
        store.checked_wording(what) if is_worded else "",
        store.read_due(due),
        message.id,
        context.taint.tainted,
    )
    return _shown(context, [CommitmentBook(context.memory).apply(change, known)])


def _shown(context: ToolContext, found: list[Commitment]) -> str:
    context.sources += (int(each.wording_id) for each in found)
    return "\n".join(map(full_line, found))


# It needs no approval, since what the owner did not say is never done in their name.
TOOL = Tool.of(
    commitments,
    risk=lambda arguments: "read" if arguments["action"] == "list" else "memory",
    guard=no_objection,
    external=False,
    repeatable=True,
)
