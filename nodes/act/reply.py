"""Stores what the agent says in a turn."""

from dataclasses import replace

from ...memory.memory import Memory
from ...models.chat import Answer
from ...record import turns
from ...record.database import Record
from ...record.details import MessageDetail
from ...record.items import derived_from
from ...record.runs import journal, ledger
from ...record.runs.journal import Round
from ...record.runs.run import WORK, Run, Status
from ..events import Said
from ..state import TurnState, TurnUpdate
from .rounds import remembered

_IN_DOUBT = (
    "\n\nIn doubt: {tool} was cut off, and may or may not have taken effect. It was not run again; "
    "`everthread runs show {run}` has the call."
)


def store_reply(
    record: Record,
    state: TurnState,
    text: str,
    status: Status,
    tainted: bool,
    answer: Answer | None = None,
) -> TurnUpdate:
    """Store the reply, linked to all that was recalled into it, and give the run its status.

    It is trusted only if `tainted` is False and the run's journal holds nothing untrusted.
    """
    with record.read() as db:
        run, rounds = ledger.get(db, state["message"]), journal.read(db, state["message"])
        calls = journal.calls_of(rounds)
        quoted = derived_from(db, [call.outcome.id for call in calls if call.outcome])
    unreported = [c for c in calls if c.outcome and c.outcome.id > (run.reply_id or 0)]
    doubts = (call.tool for call in unreported if call.state == "in_doubt")
    text += "".join(_IN_DOUBT.format(tool=tool, run=run.id) for tool in doubts)
    is_short = status != "waiting" and state.get("kind") != WORK
    detail = remembered(rounds, answer) if is_short else MessageDetail()
    reply = turns.from_agent(text, tainted=tainted or journal.any_tainted(rounds))
    reply.detail = replace(detail, files=[name for c in unreported for name in c.effects.files])
    reply.recalled = [
        *(excerpt[0] for excerpt in state.get("recalled", [])),
        *(source for sources in quoted.values() for source in sources if source != run.id),
    ]
    return {"head": turns.store_reply(record, run.id, reply, state["erasures"], status)}


def say_in_run(memory: Memory, run: Run, text: str, tainted: bool = True) -> Said:
    """Store a message that is not the turn's reply."""
    with memory.record.write() as db:
        said_id = turns.say_in_run(db, run, turns.from_agent(text, tainted=tainted))
    return Said(memory.message(said_id))


def unsaid(state: TurnState, run: Run, rounds: list[Round]) -> str:
    """What the model wrote beside its calls since the run's last reply. It opens the next one."""
    if state.get("kind") == WORK:
        return ""
    since = [each for each in rounds if each.id > (run.reply_id or 0)]
    texts = (each.message["content"] for each in since if each.message)
    return "".join(f"{text}\n\n" for text in texts if text)
