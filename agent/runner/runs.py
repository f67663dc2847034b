"""Runs, as interfaces list and stop them, and as workers take them up again."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...config.errors import EverthreadError, InputError, Stopped, StorageError
from ...memory.search.hits import Hit
from ...nodes.events import Event, Failed, Finished, Reply, Started
from ...record import turns
from ...record.items import load_item, parse_id
from ...record.runs import approvals, journal, ledger
from ...record.runs.journal import Call
from ...record.runs.run import TO_OWNER, Run, Status

if TYPE_CHECKING:
    from ..core import Core

log = logging.getLogger(__name__)

_POLL_SECONDS = 3.0
_MOST_RESTARTS = 8
_EVERY_ACTIVE = 10_000


class Runs:
    def __init__(self, core: "Core") -> None:
        self._core, self._record = core, core.memory.record
        self._taken_up: dict[int, asyncio.Task[EverthreadError | None]] = {}
        self._woken = asyncio.Event()

    def all(self, limit: int = 50, active: bool = False) -> list[Run]:
        """The newest first."""
        with self._record.read() as db:
            return ledger.newest(db, limit, active=active)

    def get(self, run_id: int | str) -> Run:
        with self._record.read() as db:
            return ledger.get(db, parse_id(run_id))

    def calls(self, run_id: int | str) -> list[Call]:
        with self._record.read() as db:
            return journal.calls_of(journal.read(db, ledger.get(db, parse_id(run_id)).id))

    def cancel(self, run_id: int | str) -> None:
        """Stop it and all that it started. One in another process stops at its next step."""
        run = self.get(run_id)
        if not run.is_active:
            raise InputError(f"Run {run.id} is over: {run.status}.")
        self._core.loop.run(self.acancel(run.id))

    def stop(self, thread: str) -> int:
        """Cancel what is running in the thread, its tasks included. Returns how many runs."""
        with self._record.read() as db:
            active = ledger.newest(db, _EVERY_ACTIVE, active=True)
            busy = [run for run in active if run.status == "running" or run.is_task]
            ids = [run.id for run in busy if ledger.lineage(db, run)[-1].thread == thread]
        for run_id in ids:
            self._core.loop.run(self.acancel(run_id))
        return len(ids)

    async def acancel(self, run_id: int) -> None:
        def mark() -> set[int]:
            with self._record.write() as db:
                for each in (family := ledger.with_descendants(db, run_id)):
                    ledger.abandon(db, each, "cancelled")
            return family

        await self._core.conversation.interrupt(await asyncio.to_thread(mark))

    def abandon(self, run_id: int, status: Status = "cancelled") -> None:
        with self._record.write() as db:
            ledger.abandon(db, run_id, status)

    def reply_of(self, run: Run, hits: Sequence[Hit] = ()) -> Reply:
        if not run.reply_id and run.status == "failed":
            raise EverthreadError("The turn failed. Your message is saved.")
        if not run.reply_id:
            raise Stopped
        said = self._core.memory.message(run.reply_id)
        with self._record.read() as db:
            asked = approvals.pending(db, run.id) if run.is_active else []
        return Reply(said.text, said.id, str(run.id), run.thread, [*hits], asked, said.files)

    async def resume(self, run_id: int, emit: Callable[[Event], None]) -> None:
        """Go on with the run if there is anything to go on with, or else give its last reply."""
        try:
            run = await asyncio.to_thread(self.get, run_id)
            async with self._core.holding(run.thread_id):
                run, goes_on = await asyncio.to_thread(self._take_up, run_id)
                if goes_on:
                    await self._core.conversation.drive(run, emit, resuming=True)
                else:
                    if not run.is_active:  # A retry may have been cut off just as it failed.
                        await asyncio.to_thread(self._core.conversation.end, run.id, run.status)
                    emit(Finished(await asyncio.to_thread(self.reply_of, run)))
        except EverthreadError as error:
            emit(Failed(error))

    def take_up(self, run_id: int) -> asyncio.Task[EverthreadError | None]:
        """Resume it with nobody following, once its thread is free. The result is any failure."""
        if run_id not in self._taken_up:
            work = self._resume_unwatched(run_id)
            self._taken_up[run_id] = asyncio.create_task(work, context=contextvars.Context())
        return self._taken_up[run_id]

    def wake(self) -> None:
        self._woken.set()

    async def attend(self) -> None:
        """Take up the runs that nobody drives, for as long as the agent is open."""
        while True:
            try:
                await self._take_up_unattended()
            except EverthreadError as error:
                log.warning("Unfinished runs are waiting: %s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._woken.wait()
            self._woken.clear()

    async def drain(self) -> None:
        while await self._take_up_unattended():
            await asyncio.wait(self._taken_up.values())

    async def _take_up_unattended(self) -> bool:
        def find() -> Sequence[int]:
            with self._record.read() as db:
                return ledger.unattended(db)

        for run_id in await asyncio.to_thread(find):
            self.take_up(run_id)
        return bool(self._taken_up)

    async def _resume_unwatched(self, run_id: int) -> EverthreadError | None:
        is_begun, failure = False, None

        def note(event: Event) -> None:
            nonlocal is_begun, failure
            is_begun |= isinstance(event, Started)
            if isinstance(event, Failed) and not isinstance(event.error, Stopped):
                failure = event.error
                if is_begun or isinstance(failure, StorageError):
                    log.warning("Run %d could not go on: %s", run_id, failure)

        try:
            await self.resume(run_id, note)
            return failure
        finally:
            del self._taken_up[run_id]

    async def settle(self) -> None:
        """The agent is closing."""
        for task in (tasks := list(self._taken_up.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _take_up(self, run_id: int) -> tuple[Run, bool]:
        with self._record.write() as db:
            run = ledger.get(db, run_id)
            if goes_on := run.is_active and _goes_on(db, run):
                ledger.update(db, run_id, status="running", wake=None)
            return ledger.get(db, run_id), goes_on


def _goes_on(db: Connection, run: Run) -> bool:
    """If not, it is ended or put back to sleep."""
    message, rounds = load_item(db, run.id), journal.read(db, run.id)
    if message.text is None or message.replaced or not run.thread:
        ledger.abandon(db, run.id, "cancelled")
        return False
    if run.status == "running":
        if ledger.count_restart(db, run.id) <= _MOST_RESTARTS:
            return True
        ledger.abandon(db, run.id, "failed")
        text = f"Run {run.id} was cut off again and again, so I gave it up."
        turns.say_in_run(db, run, turns.from_agent(text, channel=TO_OWNER))
        return False
    unrun = [call for call in journal.calls_of(rounds) if not call.outcome]
    asked = [each for call in unrun if (each := approvals.of_call(db, call))]
    if not unrun:
        return bool(run.wake and run.wake <= time.time())
    if any(each.status in ("allowed", "denied") for each in asked):
        return True
    if expiries := [each.expires.timestamp() for each in asked if each.status == "pending"]:
        ledger.update(db, run.id, wake=max(expiries))
    else:
        ledger.abandon(db, run.id, "cancelled")
    return False
