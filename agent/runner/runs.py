"""Runs, as interfaces list and stop them, and as workers take them up again."""

import asyncio
import contextvars
import logging
from collections.abc import Coroutine, Sequence

from ...config.errors import EverthreadError, InputError, Stopped, StorageError
from ...config.event_loop import EventLoopThread, cancel_all
from ...features.feature import Periodic
from ...nodes.events import Event, Failed, Started
from ...record.database import Record
from ...record.items import parse_id
from ...record.runs import journal, ledger
from ...record.runs.journal import Call
from ...record.runs.run import Run
from .runner import Runner

log = logging.getLogger(__name__)

Attempt = asyncio.Task[EverthreadError | None]
"""A task that runs a turn. Its result is why the turn failed, if it did."""

_POLL_SECONDS = 3.0


def start_attempt(work: Coroutine[None, None, EverthreadError | None]) -> Attempt:
    # A blank context: the turn is no part of the caller's graph, nor under its leases.
    return asyncio.create_task(work, context=contextvars.Context())


class Runs:
    """Lists and cancels runs, and resumes those that nobody drives."""

    def __init__(self, record: Record, loop: EventLoopThread, runner: Runner) -> None:
        self._record, self._loop, self._runner = record, loop, runner
        self._taken_up: dict[int, Attempt] = {}
        self._works_in_background = False

    def all(self, limit: int = 50, active: bool = False) -> list[Run]:
        """The runs, the newest first."""
        with self._record.read() as db:
            return ledger.newest(db, limit, active=active)

    def get(self, run_id: int | str) -> Run:
        return self._runner.lifecycle.get(parse_id(run_id))

    def calls(self, run_id: int | str) -> list[Call]:
        with self._record.read() as db:
            return journal.calls_of(journal.read(db, ledger.get(db, parse_id(run_id)).id))

    def cancel(self, run_id: int | str) -> None:
        """Stop it and all that it started. One in another process stops at its next step."""
        run = self.get(run_id)
        if not run.is_active:
            raise InputError(f"Run {run.id} is over: {run.status}.")
        self._loop.run(self.acancel(run.id))

    def stop(self, thread: str) -> int:
        """Cancel what is running in the thread, its tasks included. Returns how many runs."""
        with self._record.read() as db:
            active = ledger.all_active(db)
            busy = [run for run in active if run.status == "running" or run.is_task]
            ids = [run.id for run in busy if ledger.lineage(db, run)[-1].thread == thread]
        for run_id in ids:
            self._loop.run(self.acancel(run_id))
        return len(ids)

    async def acancel(self, run_id: int) -> None:
        await self._runner.interrupt(await asyncio.to_thread(self._runner.lifecycle.cancel, run_id))

    def take_up(self, run_id: int) -> Attempt:
        """Resume it with nobody following, once its thread is free."""
        if run_id not in self._taken_up:
            self._taken_up[run_id] = start_attempt(self._resume_unwatched(run_id))
        return self._taken_up[run_id]

    async def take_up_unattended(self) -> bool:
        """Resume the runs that are due and that nobody drives. True if any is under way here."""

        def find() -> Sequence[int]:
            with self._record.read() as db:
                return ledger.unattended(db)

        for run_id in await asyncio.to_thread(find):
            self.take_up(run_id)
        return bool(self._taken_up)

    def periodic(self) -> Periodic:
        """The look for unattended runs, for an agent that works in the background."""
        self._works_in_background = True
        return Periodic(self.take_up_unattended, _POLL_SECONDS)

    def start_in_background(self, run_id: int) -> None:
        """Begin a task now. In an agent with no background work, it waits for `drain`."""
        if self._works_in_background:
            self.take_up(run_id)

    async def drain(self) -> None:
        """Resume unattended runs until none is left."""
        while await self.take_up_unattended():
            await asyncio.wait(self._taken_up.values())

    async def close(self) -> None:
        await cancel_all(self._taken_up.values())

    async def _resume_unwatched(self, run_id: int) -> EverthreadError | None:
        is_begun, failure = False, None

        def note(event: Event) -> None:
            nonlocal is_begun, failure
            if isinstance(event, Started):
                is_begun = True
            elif isinstance(event, Failed) and not isinstance(event.error, Stopped):
                failure = event.error
                if is_begun or isinstance(failure, StorageError):
                    log.warning("Run %d could not go on: %s", run_id, failure)

        try:
            await self._runner.resume(run_id, note)
            return failure
        finally:
            del self._taken_up[run_id]
