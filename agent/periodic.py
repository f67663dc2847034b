"""Runs periodic work on APScheduler."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from ..config.errors import EverthreadError
from ..features.feature import Periodic

log = logging.getLogger(__name__)


async def run_periodically(tasks: Iterable[Periodic]) -> None:
    """Repeat each task until this is cancelled. No task overlaps itself."""
    # It would report every run, and every one that it skips because the last is still going.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    defaults = {"coalesce": True, "misfire_grace_time": None}
    scheduler = _Scheduler(timezone=UTC, job_defaults=defaults)
    for task in tasks:
        first = datetime.now(UTC) + timedelta(seconds=0 if task.at_start else task.seconds)
        scheduler.add_job(_run, _Every(task.seconds), [task.work], next_run_time=first)
    scheduler.start()
    try:
        await asyncio.Future()
    finally:
        scheduler.pause()
        scheduler.shutdown(wait=False)


async def _run(work: Callable[[], object]) -> None:
    with suppress(asyncio.CancelledError):  # The scheduler would log it as a failure.
        try:
            await (work() if inspect.iscoroutinefunction(work) else asyncio.to_thread(work))
        except EverthreadError as error:
            log.warning("Background work is waiting: %s", error)


class _Every(BaseTrigger):
    """An interval counted from now. APScheduler's own lists every run that a sleep has missed."""

    def __init__(self, seconds: float) -> None:
        self.interval = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> Any:
        return now + self.interval


class _Scheduler(AsyncIOScheduler):
    """A scheduler that goes on when the clock is set back, and does not wait for it to catch up."""

    def wakeup(self) -> None:
        now = datetime.now(UTC)
        for job in self.get_jobs():
            if job.next_run_time > now + job.trigger.interval:
                job.modify(next_run_time=now)
        super().wakeup()
