"""Tools for long work: handing it over, planning it, and ending it."""

import time
from functools import partial
from typing import Literal

from ...config.errors import InputError
from ...record.items import parse_id
from ...record.runs import journal, ledger
from ...record.runs.run import NOTHING_TO_SAY, TierName
from ..tool import Tool, ToolContext

_LONGEST_WAIT_SECONDS = 86_400


async def spawn_subagent(
    context: ToolContext, task: str, tier: TierName = "main", tools: list[str] | None = None
) -> str:
    """Have a helper do one self-contained task and report. It sees only the task. Calls made in
    one round run side by side. tools names those of yours that it gets; by default all."""
    return await context.host.subagent(task, tier, tools)


async def task_start(
    context: ToolContext, task: str, tier: TierName = "main", continues: int | None = None
) -> str:
    """Start long work in the background; it reports to this thread. Give all that it must know.
    continues is the number of an earlier task to go on from."""
    run_id = await context.host.start_task(task, tier, continues)
    return f"Task {run_id} has started. Do not wait for it."


async def task_cancel(context: ToolContext, task: int) -> str:
    """Stop a task by its number."""
    await context.host.cancel_task(task)
    return f"Task {task} is stopped."


def task_plan(context: ToolContext, done: list[str], left: list[str], notes: str = "") -> str:
    """Write your plan anew: steps done, steps left, and notes of all you will need later.
    Older rounds are folded away as you go; the latest plan stays."""
    return f"The plan has {len(done)} steps done and {len(left)} left."


def task_control(
    context: ToolContext,
    status: Literal["done", "blocked", "wait"],
    summary: str = "",
    evidence: list[int | str] | None = None,
    seconds: int = 60,
) -> str:
    """The only way to end the task. done: summary is your report, and evidence lists the #ids of
    the tool results that show it. blocked: summary says what you need. wait: resume in seconds."""
    if status == "wait":
        seconds = min(max(seconds, 1), _LONGEST_WAIT_SECONDS)
        with context.memory.record.write() as db:
            ledger.update(db, context.run.id, wake=time.time() + seconds)
        context.ending = status
        return f"Waited {seconds} seconds."
    if not summary.strip():
        raise InputError("Give a summary: it is all that the owner will read.")
    if status == "done":
        _check_evidence(context, {parse_id(each) for each in evidence or ()})
    context.ending = status
    return summary


def stay_quiet(context: ToolContext) -> str:
    """End this job and send the owner nothing. Use it if there is nothing worth telling."""
    context.ending = "done"
    return NOTHING_TO_SAY


def _check_evidence(context: ToolContext, cited: set[int]) -> None:
    with context.memory.record.read() as db:
        calls = journal.calls_of(journal.read(db, context.run.id))
    worked = (call for call in calls if call.state == "done" and not call.tool.startswith("task_"))
    known = {call.outcome.id for call in worked if call.outcome}
    if not cited or cited - known:
        choices = ", ".join(f"#{each}" for each in sorted(known)[-20:]) or "none yet"
        raise InputError(
            f"done must cite results of this task's successful calls, and only those ({choices})."
        )


_tool = partial(Tool.of, external=False, category="background tasks")
SUBAGENT = _tool(spawn_subagent, risk="read", category="subagents")
"""Each of the subagent's calls is judged by itself, and after a restart it goes on, not anew."""
CHAT_TOOLS = [
    _tool(task_start, risk="contained"),
    _tool(task_cancel, risk="contained"),
    _tool(stay_quiet, risk="read", core=True, offered_to="scheduled"),
]
WORK_TOOLS = [
    _tool(task_control, risk="read", repeatable=True, core=True),
    _tool(task_plan, risk="read", role="plan", core=True),
]
