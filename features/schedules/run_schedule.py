"""One run of a schedule. Each step has a key, so a run that is cut off can simply be repeated."""

import asyncio
from datetime import UTC, datetime, timedelta

from ...config.errors import Stopped
from ...config.limits import APPROVAL_HOURS
from ...nodes.events import Event, Failed, Finished
from ...record.incoming import Incoming
from ...record.leases import Lease
from ...record.runs import approvals, ledger
from ...record.runs.reports import report_of
from ...record.runs.run import INSIDE, Terms
from ..feature import FeatureContext
from .timetable import Outcome, Schedule, Timetable

_MOST_RUNS = 10_000
_LATE = timedelta(minutes=10)
_HOLDS_BACK = timedelta(hours=APPROVAL_HOURS / 2)
"""How long an unanswered run keeps the next from asking too. A daily job is never skipped."""


async def fire(
    context: FeatureContext, timetable: Timetable, schedule_id: str, now: datetime | None
) -> None:
    """Run the schedule if it is still due. `now` stands in for the clock."""
    async with Lease(context.memory.record, f"schedule {schedule_id}").held(wait=False) as ours:
        # Read again under the lease: another process may have just fired it.
        due = await asyncio.to_thread(timetable.due, now or datetime.now(UTC)) if ours else []
        if not (schedule := next((each for each in due if each.id == schedule_id), None)):
            return
        key = f"schedule:{schedule.id}:{schedule.next_run.timestamp()}"
        if repeats := await asyncio.to_thread(timetable.times_fired, schedule):
            key += f":{repeats}"
        if schedule.kind == "job":
            outcome, said = await _run_job(context, schedule, key)
        else:
            text = _reminder(schedule, now or datetime.now(UTC))
            outcome, said = "sent", await asyncio.to_thread(_say, context, schedule, key, text)
        ended = now or datetime.now(UTC)
        await asyncio.to_thread(timetable.fired, schedule, outcome, said, ended)


def _reminder(schedule: Schedule, now: datetime) -> str:
    text = f"Reminder: {schedule.text}"
    if now - schedule.next_run > _LATE:
        text += f"\n(It was due on {schedule.next_run:%a %d %b %Y at %H:%M}.)"
    return text


async def _run_job(
    context: FeatureContext, schedule: Schedule, key: str
) -> tuple[Outcome, str | None]:
    if await asyncio.to_thread(_still_waits, context, schedule):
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

    await context.submit(task, f"job-{schedule.id}", keep_the_end)
    match ends[-1]:
        case Finished(reply) if reply.text:
            report = await asyncio.to_thread(_report_of, context, reply.id)
            return "asked" if reply.approvals else "done", report
        case Failed(error) if not isinstance(error, Stopped):
            text = f"Job #{schedule.id} failed. {error.problem}"
            return "failed", await asyncio.to_thread(_say, context, schedule, key, text)
    is_held_up = await asyncio.to_thread(_waits_for_budget, context, schedule)
    return "waiting" if is_held_up else "stopped", None


def _still_waits(context: FeatureContext, schedule: Schedule) -> bool:
    """Whether an earlier run waits for the budget, or for an answer."""
    if _waits_for_budget(context, schedule):
        return True
    with context.memory.record.read() as db:
        runs = [ledger.get(db, each.run_id) for each in approvals.pending(db)]
    since = datetime.now(UTC) - _HOLDS_BACK
    return any(run.terms.schedule == int(schedule.id) and run.started > since for run in runs)


def _waits_for_budget(context: FeatureContext, schedule: Schedule) -> bool:
    with context.memory.record.read() as db:
        active = ledger.newest(db, _MOST_RUNS, active=True)
    own = (run for run in active if run.terms.schedule == int(schedule.id))
    return any(map(context.memory.budget.holds_up, own))


def _report_of(context: FeatureContext, reply_id: str) -> str | None:
    with context.memory.record.read() as db:
        found = report_of(db, int(reply_id))
    return str(found) if found else None


def _say(context: FeatureContext, schedule: Schedule, key: str, text: str) -> str:
    where, sources = (schedule.thread, schedule.channel), [int(schedule.id)]
    return context.say(text, *where, key=key, origin=schedule.origin, derived_from=sources).id
