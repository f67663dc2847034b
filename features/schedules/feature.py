"""Reminders, scheduled turns and proactive messages."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from ...config.errors import EverthreadError, InputError, Stopped
from ...config.event_loop import cancel_all
from ...config.limits import APPROVAL_HOURS
from ...config.paths import Home
from ...nodes.events import Event, Failed, Finished
from ...record import submissions, turns
from ...record.database import Record
from ...record.incoming import Incoming, Quoted
from ...record.items import PRIVATE
from ...record.leases import Lease
from ...record.runs import approvals, ledger
from ...record.runs.reports import report_of
from ...record.runs.run import INSIDE, TO_OWNER, Terms
from ...record.storing import Draft
from ...record.threads import MAIN
from ...tools.tool import Tool
from ..feature import Feature, FeatureContext, Periodic
from .clock import check_clock
from .proactive import Proactive
from .tables import offers, schedules
from .timetable import Outcome, Schedule, ScheduleProjection, Timetable, WatchState
from .timing import Timing
from .watches import Watch, first_state, look

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0

_HAS_CHANGED = (
    "Your watch has found what is enclosed. If that is not what the owner is waiting for, call "
    "stay_quiet, and the watch goes on."
)
_FOUND_CHARS = 500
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
        if schedule.kind == "watch":
            await _run_watch(context, timetable, schedule, key, now)
            return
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


async def _run_watch(
    context: FeatureContext,
    timetable: Timetable,
    schedule: Schedule,
    key: str,
    now: datetime | None,
) -> None:
    """Look, and run its task only if there is a change. A look that finds none is not logged."""
    seen = await asyncio.to_thread(timetable.seen_by, schedule)
    tell = partial(_say, context, schedule, key)
    outcome: Outcome | None = None
    said, is_over = None, False
    try:
        watch = Watch.read(schedule.text)
    except InputError as error:  # Some of its words were erased.
        outcome, is_over = "failed", True
        said = await asyncio.to_thread(tell, f"Watch #{schedule.id} has ended. {error}")
    else:
        search = context.config.current().search
        found = await look(context.memory, search, watch, int(schedule.id), seen)
        if found.problem:
            text = f"Watch #{schedule.id} cannot read its page, and keeps trying. {found.problem}"
            outcome, said = "failed", await asyncio.to_thread(tell, text)
        elif found.changes:
            if seen.telling and await asyncio.to_thread(_was_submitted, context, seen.run_key):
                # A crash cut this run off. What has come since is left for the next look.
                key, found = seen.run_key, replace(found, state=WatchState(**seen.telling))
            else:
                begun = replace(seen, telling=asdict(found.state), run_key=key)
                await asyncio.to_thread(timetable.looked, schedule, begun)
            outcome, said = await _run_job(context, schedule, key, found.changes)
            is_over = outcome in ("done", "asked") and bool(said) and not watch.each_time
        if outcome != "skipped":  # What a skipped run found is found again.
            seen = found.state
    ended = now or datetime.now(UTC)
    if outcome is None or outcome == "skipped":
        await asyncio.to_thread(timetable.looked, schedule, seen, ended)
    else:
        logged = (schedule, outcome, said, ended)
        await asyncio.to_thread(timetable.fired, *logged, seen=seen, is_over=is_over)


async def _run_job(
    context: FeatureContext, schedule: Schedule, key: str, changes: Sequence[Quoted] = ()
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
        f"{schedule.text}\n\n{_HAS_CHANGED}" if changes else schedule.text,
        quoted=changes,
        terms=terms,
        speaker=f"Schedule {schedule.id}",
        origin="external" if schedule.origin == "external" else None,
        key=key,
    )
    events: list[Event] = []
    await context.submit(task, f"job-{schedule.id}", events.append)
    match [each for each in events if isinstance(each, Finished | Failed)][-1]:
        case Finished(reply) if reply.text:
            report = await asyncio.to_thread(_report_of, context, reply.id)
            return "asked" if reply.approvals else "done", report
        case Failed(error) if not isinstance(error, Stopped):
            text = f"Job #{schedule.id} failed. {error.problem}"
            return "failed", await asyncio.to_thread(_say, context, schedule, key, text, changes)
    is_held_up = await asyncio.to_thread(_waits_for_budget, context, schedule)
    return "waiting" if is_held_up else "stopped", None


def _was_submitted(context: FeatureContext, key: str) -> bool:
    hashed = context.memory.record.keyed_hash("incoming", key)
    with context.memory.record.read() as db:
        return bool(turns.keyed(db, hashed)) or hashed in (x.key for x in submissions.waiting(db))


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


def _say(
    context: FeatureContext, schedule: Schedule, key: str, text: str, changes: Sequence[Quoted] = ()
) -> str:
    """Tell the owner. `changes` are what a watch has found, which must not be lost."""
    where, origin = (schedule.thread, schedule.channel), "external" if changes else schedule.origin
    sources = [int(schedule.id), *(each.item_id for each in changes if each.item_id)]
    text += "".join(f"\n\nIt had found: {each.text[:_FOUND_CHARS]}" for each in changes)
    return context.say(text, *where, key=key, origin=origin, derived_from=sources).id


class Schedules(Feature):
    """Adds, lists and fires schedules, as `agent.schedules`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        memory = self.memory
        memory.record.projections.append(ScheduleProjection())
        self.timetable = Timetable(memory.record, memory.zone)
        self.proactive = Proactive(context)
        self.all, self.delete = self.timetable.all, self.timetable.delete
        self.log, self.restore = self.timetable.log, self.timetable.restore
        self.pause, self.resume = self.timetable.pause, self.timetable.resume
        self.run_due_in_forks: Callable[[datetime | None], None] = lambda _: None
        self._firing: dict[str, asyncio.Task[None]] = {}
        self._check_clock = partial(check_clock, memory.home, memory.record, memory.zone)
        self._check_clock(datetime.now(UTC))

    def add(
        self,
        text: str,
        *,
        at: datetime | str = "",
        every: str = "",
        cron: str = "",
        job: bool = False,
        grants: Sequence[str] = (),
        thread: str = MAIN,
    ) -> Schedule:
        """A reminder for the owner. With `job`, a task that may call the `grants` unasked."""
        memory = self.memory
        timing = Timing.read(str(at), every, cron, datetime.now(UTC), memory.zone)
        kind, draft = "job" if job else "reminder", Draft("schedule", text, "owner")
        return self.timetable.add(kind, draft, timing, self._private(thread), TO_OWNER, grants)

    def edit(
        self,
        schedule_id: str,
        text: str | None = None,
        *,
        at: datetime | str = "",
        every: str = "",
        cron: str = "",
    ) -> Schedule:
        """Change its text, its times or both. Times that are given replace the old ones whole."""
        timing = None
        if at or every or cron:
            timing = Timing.read(str(at), every, cron, datetime.now(UTC), self.memory.zone)
        if (old := self.timetable.get(schedule_id)).kind == "watch":
            watch = Watch.read((text or old.text).strip())
            if timing:
                timing = watch.timing(every or cron, self.memory.zone)
        return self.timetable.edit(schedule_id, text, timing)

    def watch(
        self,
        text: str,
        *,
        page: str = "",
        sender: str = "",
        words: str = "",
        every: str = "",
        each_time: bool = False,
        thread: str = MAIN,
    ) -> Schedule:
        """A task that is run when the page changes, or when such a message comes."""
        watch = Watch.checked(text, page, sender, words, each_time)
        timing, search = watch.timing(every, self.memory.zone), self.context.config.current().search
        seen = self.context.loop.run(first_state(self.memory, search, watch))
        draft = Draft("schedule", str(watch), "owner")
        added = self.timetable.add("watch", draft, timing, self._private(thread), TO_OWNER)
        self.timetable.looked(added, seen)
        return added

    def offer(self, text: str, topic_key: str, sources: Sequence[int] = ()) -> bool:
        """Say this to the owner unasked, as soon as the caps and quiet hours allow.

        False if it will not be said. `sources` are the items that it was made from.
        """
        return self.proactive.offer(text, topic_key, sources)

    def run_due(self, now: datetime | None = None) -> None:
        """Fire what is due, here and in forked agents, and wait for it."""

        async def run() -> None:
            await self._start_due(now)
            await self._speak_up(now)
            await asyncio.gather(*self._firing.values())

        self.context.loop.run(run())
        self.run_due_in_forks(now)

    def tools(self) -> Iterable[Tool]:
        from .tools import TOOLS, WatchTool

        return [*TOOLS, WatchTool(self.context.config.current().search).tool()]

    def periodic(self) -> Iterable[Periodic]:
        yield Periodic(self._start_due, LOOK_SECONDS)
        if self.proactive.is_on:
            yield Periodic(self._speak_up, LOOK_SECONDS)

    async def stop(self) -> None:
        await cancel_all(self._firing.values())

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        # Or each reminder would come from both agents.
        with closing(Record(copy.record)) as record, record.write() as db:
            db.execute(schedules.update().values(next_run=None))
            db.execute(offers.delete())

    def _private(self, thread: str) -> int:
        if (home := self.memory.threads.ensure(thread)).audience != PRIVATE:
            raise InputError(f"A group reads the thread {thread!r}. Choose a private one.")
        return home.id

    async def _speak_up(self, now: datetime | None = None) -> None:
        """Apart from the schedules, since a slow calendar server must not delay a reminder."""
        if self.proactive.is_on:
            await asyncio.to_thread(self.proactive.send_due, now or datetime.now(UTC))

    async def _start_due(self, now: datetime | None = None) -> None:
        await asyncio.to_thread(self._check_clock, now or datetime.now(UTC))
        for schedule in await asyncio.to_thread(self.timetable.due, now or datetime.now(UTC)):
            if schedule.id not in self._firing:
                self._firing[schedule.id] = asyncio.create_task(self._fire(schedule.id, now))

    async def _fire(self, schedule_id: str, now: datetime | None) -> None:
        try:
            await fire(self.context, self.timetable, schedule_id, now)
        except EverthreadError as error:
            log.warning("Schedule #%s is waiting: %s", schedule_id, error)
        finally:
            del self._firing[schedule_id]
