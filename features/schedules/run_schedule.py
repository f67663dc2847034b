"""One run of a schedule. Each step has a key, so a run that is cut off can simply be repeated."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from ...config.errors import Stopped
from ...config.limits import APPROVAL_HOURS
from ...nodes.events import Event, Failed, Finished
from ...record.incoming import Incoming
from ...record.leases import Lease
from ...record.runs.reports import report_of
from ...record.runs.run import INSIDE, Terms
from .timetable import Outcome, Schedule

if TYPE_CHECKING:
    from ...agent.core import Core

_MOST_RUNS = 10_000
_LATE = timedelta(minutes=10)
_HOLDS_BACK = timedelta(hours=APPROVAL_HOURS / 2)
"""How long an unanswered run keeps the next from asking too. A daily job is never skipped."""


async def fire(core: "Core", schedule_id: str, now: datetime | None) -> None:
    """`now` stands in for the clock."""
    timetable = core.schedules.timetable
    async with Lease(core.memory.record, f"schedule {schedule_id}").held(wait=False) as ours:
        # Read again under the lease: another process may have just fired it.
        due = await asyncio.to_thread(timetable.due, now or datetime.now(UTC)) if ours else []
        if not (schedule := next((each for each in due if each.id == schedule_id), None)):
            return
        key = f"schedule:{schedule.id}:{schedule.next_run.timestamp()}"
        if repeats := await asyncio.to_thread(timetable.times_fired, schedule):
            key += f":{repeats}"
        if schedule.kind == "job":
            outcome, said = await _run_job(core, schedule, key)
        else:
            text = _reminder(schedule, now or datetime.now(UTC))
            outcome, said = "sent", await asyncio.to_thread(_say, core, schedule, key, text)
        ended = now or datetime.now(UTC)
        await asyncio.to_thread(timetable.fired, schedule, outcome, said, ended)


def _reminder(schedule: Schedule, now: datetime) -> str:
    late = f"\n(It was due on {schedule.next_run:%a %d %b %Y at %H:%M}.)"
    return f"Reminder: {schedule.text}" + late * (now - schedule.next_run > _LATE)


async def _run_job(core: "Core", schedule: Schedule, key: str) -> tuple[Outcome, str | None]:
    if await asyncio.to_thread(_still_waits, core, schedule):
        return "skipped", None
    terms = Terms(
        driver="job",
        channel=INSIDE,
        attended=True,
        grants=schedule.grants,
        schedule=int(schedule.id),
    )
    task = Incoming(
        schedule.text,
        terms=terms,
        speaker=f"Schedule {schedule.id}",
        origin="external" if schedule.origin == "external" else None,
        key=key,
    )
    ends: list[Event] = []

    def keep_the_end(event: Event) -> None:
        if isinstance(event, Finished | Failed):
            ends.append(event)

    await core.converse(task, f"job-{schedule.id}", keep_the_end)
    match ends[-1]:
        case Finished(reply) if reply.text:
            report = await asyncio.to_thread(_report_of, core, reply.id)
            return "asked" if reply.approvals else "done", report
        case Failed(error) if not isinstance(error, Stopped):
            text = f"Job #{schedule.id} failed. {error}".removesuffix(" Your message is saved.")
            return "failed", await asyncio.to_thread(_say, core, schedule, key, text)
    is_held_up = await asyncio.to_thread(_waits_for_budget, core, schedule)
    return "waiting" if is_held_up else "stopped", None


def _still_waits(core: "Core", schedule: Schedule) -> bool:
    """Whether an earlier run waits for the budget, or for an answer."""
    if _waits_for_budget(core, schedule):
        return True
    runs = (core.runs.get(each.run_id) for each in core.approvals.pending())
    since = datetime.now(UTC) - _HOLDS_BACK
    return any(run.terms.schedule == int(schedule.id) and run.started > since for run in runs)


def _waits_for_budget(core: "Core", schedule: Schedule) -> bool:
    own = (run for run in core.runs.all(_MOST_RUNS, True) if run.terms.schedule == int(schedule.id))
    return any(map(core.memory.budget.holds_up, own))


def _report_of(core: "Core", reply_id: str) -> str | None:
    with core.memory.record.read() as db:
        found = report_of(db, int(reply_id))
    return str(found) if found else None


def _say(core: "Core", schedule: Schedule, key: str, text: str) -> str:
    where, sources = (schedule.thread, schedule.channel), [int(schedule.id)]
    return core.say(text, *where, key=key, origin=schedule.origin, derived_from=sources).id
