"""Reminders, scheduled turns and proactive messages."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime

from ...config.errors import EverthreadError, InputError
from ...config.paths import Home
from ...record.database import Record
from ...record.items import PRIVATE
from ...record.runs.run import TO_OWNER
from ...record.storing import Draft
from ...record.threads import MAIN
from ...tools.tool import Tool
from ..feature import Feature, FeatureContext, Periodic
from .clock import check_clock
from .proactive import Proactive
from .run_schedule import fire
from .timetable import Firing, Schedule, ScheduleProjection, Timetable, stop_all
from .timing import Timing

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0


class Schedules(Feature):
    """Adds, lists and fires schedules, as `agent.schedules`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        memory = self.memory
        memory.record.projections.append(ScheduleProjection())
        self.timetable = Timetable(memory.record, memory.zone)
        self.proactive = Proactive(context)
        self.all, self.delete = self.timetable.all, self.timetable.delete
        self.pause, self.resume = self.timetable.pause, self.timetable.resume
        self.run_due_in_forks: Callable[[datetime | None], None] = lambda _: None
        self._firing: dict[str, asyncio.Task[None]] = {}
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
        if (home := memory.threads.ensure(thread)).audience != PRIVATE:
            raise InputError(f"A group reads the thread {thread!r}. Choose a private one.")
        kind, draft = "job" if job else "reminder", Draft("schedule", text, "owner")
        return self.timetable.add(kind, draft, timing, home.id, TO_OWNER, grants)

    def log(self, limit: int = 30) -> list[Firing]:
        """The last runs, the newest first."""
        return self.timetable.log(limit)

    def offer(self, text: str, topic_key: str, sources: Sequence[int] = ()) -> bool:
        """Say this to the owner unasked, as soon as the caps and quiet hours allow.

        False if it will not be said. `sources` are the items that it was made from.
        """
        return self.proactive.offer(text, topic_key, sources)

    def run_due(self, now: datetime | None = None) -> None:
        """Fire what is due, here and in forked agents, and wait for it."""

        async def run() -> None:
            await self._start_due(now)
            await asyncio.gather(*self._firing.values())

        self.context.loop.run(run())
        self.run_due_in_forks(now)

    def tools(self) -> Iterable[Tool]:
        from .tools import TOOLS

        return TOOLS

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._start_due, LOOK_SECONDS)]

    async def stop(self) -> None:
        for task in (running := list(self._firing.values())):
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        with closing(Record(copy.record)) as record:
            stop_all(record)

    def _check_clock(self, now: datetime) -> None:
        check_clock(self.memory.home, self.memory.record, self.memory.zone, now)

    async def _start_due(self, now: datetime | None = None) -> None:
        await asyncio.to_thread(self._check_clock, now or datetime.now(UTC))
        for schedule in await asyncio.to_thread(self.timetable.due, now or datetime.now(UTC)):
            if schedule.id not in self._firing:
                self._firing[schedule.id] = asyncio.create_task(self._fire(schedule.id, now))
        if self.proactive.is_on:
            await asyncio.to_thread(self.proactive.send_due, now or datetime.now(UTC))

    async def _fire(self, schedule_id: str, now: datetime | None) -> None:
        try:
            await fire(self.context, self.timetable, schedule_id, now)
        except EverthreadError as error:
            log.warning("Schedule #%s is waiting: %s", schedule_id, error)
        finally:
            del self._firing[schedule_id]
