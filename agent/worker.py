"""Works off the job queue, wherever an agent is open."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from ..config.errors import (
    ContextOverflowError,
    EverthreadError,
    InvalidOutput,
    ModelError,
    RequestRefused,
    SettingsError,
    one_line,
)
from ..config.event_loop import cancel_all
from ..features.feature import JobHandler, Periodic
from ..memory.facts.backlog import BACKLOG_JOB, has_backlog
from ..memory.memory import Memory
from ..models.chat import TransientModelError
from ..record.jobs import Job, NotNow
from ..record.leases import Lease
from ..record.spending.budget import BudgetReached

log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
_JOBS_AT_ONCE = 4


class Worker:
    """Queues jobs, and runs those that are due, each under a lease."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.handlers: dict[str, JobHandler] = {}
        """By kind. A job with none waits for a process that has one, such as one with a model."""
        self._running: dict[str, asyncio.Task[None]] = {}
        self._woken = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def add_handlers(self, handlers: Mapping[str, JobHandler]) -> None:
        if taken := handlers.keys() & self.handlers.keys():
            raise SettingsError(f"Two features have a job named {min(taken)!r}.")
        self.handlers |= handlers

    def request(self, kind: str, *, delay: float | None = None, **payload: int) -> None:
        """Queue a job, if this agent has a handler for its kind."""
        if kind in self.handlers:
            self._memory.jobs.enqueue(kind, delay=delay, **payload)
            if not delay:
                self.wake()

    def wake(self) -> None:
        """Look for work now. Safe from any thread."""
        if self._loop:
            self._loop.call_soon_threadsafe(self._woken.set)

    def periodic(self) -> Periodic:
        """Finds the jobs that have become due, or that another process has queued."""
        return Periodic(self._poll, _POLL_SECONDS, at_start=False)

    async def run_when_woken(self) -> None:
        self._loop = asyncio.get_running_loop()
        while await self._woken.wait():
            self._woken.clear()
            try:
                await self._start_due()
            except EverthreadError as error:
                log.warning("Background work is waiting: %s", error)

    async def drain(self, seconds: float | None) -> None:
        """Work until nothing is due, or for this long. What is still running then goes on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    if not self._running:
                        await asyncio.to_thread(self._request_catching_up)
                    if not await self._start_due():
                        return
                    await asyncio.wait(self._running.values(), return_when=asyncio.FIRST_COMPLETED)

    async def stop(self) -> None:
        self._loop = None
        await cancel_all(self._running.values())

    async def _start_due(self) -> bool:
        """True if anything is running."""
        for job in await asyncio.to_thread(self._memory.jobs.due):
            known = job.kind in self.handlers
            if known and job.key not in self._running and len(self._running) < _JOBS_AT_ONCE:
                self._running[job.key] = asyncio.create_task(self._run(job.key))
        return bool(self._running)

    def _poll(self) -> None:
        try:
            self._request_catching_up()
        finally:
            self.wake()

    def _request_catching_up(self) -> None:
        jobs = self._memory.jobs
        for kind in self._memory.upkeep.jobs_needed():
            if all(job.kind != kind or job.parked for job in jobs.all()):
                jobs.enqueue(kind)
        if BACKLOG_JOB in self.handlers and all(job.kind != BACKLOG_JOB for job in jobs.all()):
            with self._memory.record.read() as db:
                is_needed = has_backlog(db)
            if is_needed:
                jobs.enqueue(BACKLOG_JOB)

    async def _run(self, key: str) -> None:
        try:
            async with Lease(self._memory.record, f"job {key}").held(wait=False) as ours:
                if not ours:
                    return await asyncio.sleep(0.25)
                # Read again under the lease: another process may have just finished it.
                for job in await asyncio.to_thread(self._memory.jobs.due, key):
                    await self._attempt(job)
                    self.wake()
        except EverthreadError as error:
            log.warning("Background work is waiting: %s", error)
            await asyncio.sleep(_POLL_SECONDS)
        finally:
            del self._running[key]

    async def _attempt(self, job: Job) -> None:
        jobs, began = self._memory.jobs, time.monotonic()
        try:
            await self.handlers[job.kind](**job.payload)
        except asyncio.CancelledError:
            # Or every short command would pay for the same request, and never see it answered.
            if job.kind in self._memory.usage.abandoned:
                jobs.fail(job, "the command ended before the model answered; use `jobs run`")
            raise
        except NotNow as why:
            obstacle = "budget" if isinstance(why, BudgetReached) else None
            await asyncio.to_thread(jobs.put_off, job, why, obstacle)
        except Exception as error:
            expected = isinstance(error, EverthreadError)
            log.debug("The job %s failed: %s", job.key, error, exc_info=not expected)
            if _is_outage(error):
                asked = error.retry_after if isinstance(error, TransientModelError) else None
                await asyncio.to_thread(jobs.wait_for_model, job, one_line(error), asked or 0)
            else:
                await asyncio.to_thread(jobs.fail, job, one_line(error))
        else:
            log.debug("The job %s took %.1f s.", job.kind, time.monotonic() - began)
            await asyncio.to_thread(jobs.finish, job)


def _is_outage(error: Exception) -> bool:
    is_about_the_request = isinstance(error, InvalidOutput | RequestRefused | ContextOverflowError)
    return isinstance(error, ModelError) and not is_about_the_request
