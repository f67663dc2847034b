"""One run of a schedule. Each step has a key, so a run that is cut off can simply be repeated."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.errors import Stopped
from ..memory.leases import Lease
from ..memory.messages import Message
from ..memory.record.items import derived_from, link_sources, load_item
from ..memory.runs.run import INSIDE, Terms
from ..memory.schedules.timetable import Outcome, Schedule
from ..nodes.events import Event, Failed, Finished, Reply
from .incoming import Incoming

if TYPE_CHECKING:
    from .core import Core

_LATE = timedelta(minutes=10)


async def fire(core: "Core", schedule_id: str, now: datetime | None) -> None:
    """`now` stands in for the clock."""
    timetable = core.schedules.timetable
    async with Lease(core.memory.record, f"schedule {schedule_id}").held(wait=False) as ours:
        # Read again under the lease: another process may have just fired it.
        due = await asyncio.to_thread(timetable.due, now or datetime.now(UTC)) if ours else []
        if not (schedule := next((each for each in due if each.id == schedule_id), None)):
            return
        key = f"schedule:{schedule.id}:{schedule.next_run.timestamp()}"
        if schedule.kind == "job":
            outcome, said = await _run_job(core, schedule, key)
        else:
            text = _reminder(schedule, now or datetime.now(UTC))
            outcome, said = "sent", await asyncio.to_thread(_say, core, schedule, key, text)
        ended = now or datetime.now(UTC)
        await asyncio.to_thread(timetable.fired, schedule, outcome, said and said.id, ended)


def _reminder(schedule: Schedule, now: datetime) -> str:
    late = f"\n(It was due on {schedule.next_run:%a %d %b at %H:%M}.)"
    return f"Reminder: {schedule.text}" + late * (now - schedule.next_run > _LATE)


async def _run_job(core: "Core", schedule: Schedule, key: str) -> tuple[Outcome, Message | None]:
    task = Incoming(
        schedule.text,
        terms=Terms(driver="job", channel=INSIDE, grants=schedule.grants),
        speaker=f"Schedule {schedule.id}",
        origin="external" if schedule.origin == "external" else None,
        key=key,
        instructions=Path(__file__).with_name("job.md").read_text(encoding="utf-8").strip(),
    )
    ends: list[Event] = []

    def keep_the_end(event: Event) -> None:
        if isinstance(event, Finished | Failed):
            ends.append(event)

    await core.converse(task, f"job-{schedule.id}", keep_the_end)
    match ends[-1]:
        case Finished(reply) if reply.text:
            return "done", await asyncio.to_thread(_report, core, schedule, key, reply)
        case Failed(error) if not isinstance(error, Stopped):
            text = f"Job #{schedule.id} failed. {error}".removesuffix(" Your message is saved.")
            return "failed", await asyncio.to_thread(_say, core, schedule, key, text)
    return "stopped", None


def _say(core: "Core", schedule: Schedule, key: str, text: str) -> Message:
    where, sources = (schedule.thread, schedule.channel), [int(schedule.id)]
    return core.say(text, *where, key=key, origin=schedule.origin, derived_from=sources)


def _report(core: "Core", schedule: Schedule, key: str, reply: Reply) -> Message:
    with core.memory.record.write() as db:
        is_exposed = "exposed" in (load_item(db, int(reply.id)).detail or {})
        # So that the turn is erased with its schedule.
        turn = {int(reply.message_id), int(reply.id)}
        for item_id in turn.difference(derived_from(db, turn)):
            link_sources(db, item_id, [int(schedule.id)], derived=True)
    return core.say(
        f"Job #{schedule.id}: {reply.text}",
        schedule.thread,
        schedule.channel,
        reply.files,
        key,
        origin="external" if is_exposed else "agent",
        derived_from=[int(reply.id)],
    )
