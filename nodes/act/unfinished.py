"""Tells a turn about the calls of earlier turns that asked for approval and have not ended.

A turn's calls enter the history with its last reply. Until then, or if that never comes, the model
would not know what was sent and what waits, and would make those calls again.
"""

from dataclasses import dataclass

from sqlalchemy import Connection

from ...memory.quoting import as_one_line
from ...memory.window import Window
from ...record.runs import approvals, journal
from ...record.runs.journal import Call
from ...record.runs.run import Run

_MOST_CALLS, _ARGUMENT_CHARS = 8, 400
_HEAD = "Earlier turns that asked for approval and did not finish. Their calls:"
_WAITS = "waits for the owner"
_HOW_TO_ANSWER = (
    "Only its card answers a call that waits, and /approvals shows that again. If the owner agrees "
    "in words, tell them so, and do not make the call again: both could then run. If they want it "
    "changed, make the new call, and tell them to deny the old one."
)


@dataclass(frozen=True)
class Unfinished:
    """That part of a prompt."""

    lines: list[str]
    tainted: bool


def unfinished(db: Connection, run: Run, window: Window) -> Unfinished:
    shown = {message.id for message in window.messages}
    found: list[tuple[Call, str, bool]] = []
    for run_id, status in approvals.unfinished_askers(db, run.thread_id):
        if run_id != run.id and (status == "waiting" or run_id in shown):
            for each in journal.read(db, run_id):
                calls = (call for call in each.calls if call.id and call.risk != "read")
                found += ((call, _fate(db, call), each.tainted) for call in calls)
    if not (found := found[-_MOST_CALLS:]):
        return Unfinished([], tainted=False)
    lines = [f"- {call.tool} {_start_of(call.arguments)}: {fate}" for call, fate, _ in found]
    if any(fate == _WAITS for _, fate, _ in found):
        lines.append(_HOW_TO_ANSWER)
    return Unfinished([_HEAD, *lines], any(tainted for _, _, tainted in found))


def _fate(db: Connection, call: Call) -> str:
    if call.state != "planned":
        return call.state
    asked = approvals.of_call(db, call)
    return _WAITS if asked and asked.status == "pending" else "not run"


def _start_of(arguments: str) -> str:
    cut = "…" if arguments[_ARGUMENT_CHARS:] else ""
    return as_one_line(arguments[:_ARGUMENT_CHARS]) + cut
