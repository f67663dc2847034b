"""Runs a turn from its message to its reply. It reads in the order in which things happen."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from ...config.errors import EverthreadError, SettingsError, Stopped, one_line
from ...config.plugins import LANGCHAIN_IMPORT
from ...config.settings import Settings
from ...nodes import events
from ...nodes.events import Emit, Event, Reply
from ...nodes.state import TurnState
from ...record.database import Record
from ...record.fencing import LeaseLost
from ...record.leases import Lease
from ...record.runs.run import Run
from ...record.submissions import SubmissionRow
from ...tools.hooks import HookCall, Hooks
from ..feed import Feed
from .intake import Intake
from .lifecycle import SAVED, TurnLifecycle

log = logging.getLogger(__name__)

MOST_STEPS = 10_000


@dataclass
class _Progress:
    """How far a turn has got, as seen from outside the graph."""

    state: TurnState
    text: list[str] = field(default_factory=list)
    recalled: events.Recalled | None = None
    interrupted: bool = False
    began: dict[str, float] = field(default_factory=dict)

    def note(self, event: Event) -> None:
        if isinstance(event, events.Text):
            self.text.append(event.text)
        elif isinstance(event, events.Restarted):
            self.text = [event.text]
        elif isinstance(event, events.Recalled):
            self.recalled = event

    def step(self, namespace: tuple[str, ...], task: dict[str, Any]) -> events.Step:
        path = (*(each.partition(":")[0] for each in namespace), task["name"])
        seconds = time.monotonic() - self.began.setdefault(task["id"], time.monotonic())
        return events.Step(path, "result" in task, max(seconds, 0), dict(task.get("result") or {}))


class Runner:
    """Drives a turn's graph, and does what no node can: it opens, parks, stops or fails the run."""

    def __init__(
        self,
        settings: Settings,
        record: Record,
        hooks: Hooks,
        feed: Feed,
        intake: Intake,
        lifecycle: TurnLifecycle,
        prepare: Callable[[], Coroutine[None, None, None]],
    ) -> None:
        """`prepare` is awaited before each turn."""
        self._settings, self._record, self._hooks, self._feed = settings, record, hooks, feed
        self._intake, self.lifecycle, self.prepare = intake, lifecycle, prepare
        self.services = lifecycle.services
        self.is_closing = False
        """Once set, a turn that is cut off stays unfinished, and the next process finishes it."""
        self._compiled, self._compiling = cache(self._compile), threading.Lock()
        self._thread_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._driving: dict[int, tuple[asyncio.Timeout, asyncio.Event]] = {}

    @asynccontextmanager
    async def holding(self, thread_id: int) -> AsyncIterator[None]:
        """Have the thread to oneself: in order of arrival here, by lease across processes."""
        lock = self._thread_locks.setdefault(thread_id, asyncio.Lock())
        async with lock, Lease(self._record, f"thread {thread_id}").held():
            yield

    async def answer(self, row: SubmissionRow, emit: Emit) -> None:
        """Run the turn of a waiting message, to `Finished` or an error. Hold its thread first."""
        due = await asyncio.to_thread(self._intake.load, row)
        if due.known and not due.is_unanswered:
            message = await asyncio.to_thread(self._intake.store, row, due.known)
            reply = no_reply(message.id, due.thread.name)
            if due.run:
                reply = await asyncio.to_thread(self.lifecycle.reply_of, message.id)
            emit(events.Finished(reply))
            return
        opening = await self._intake.opening_of(due)
        await self._hooks.run(HookCall("before_turn", due.thread.name, opening.message.text))
        run = await asyncio.to_thread(self.lifecycle.open, row, opening, due.incoming.marks)
        was_cut_off = bool(due.run and due.run.status == "running")
        await self._drive(run, emit, due.incoming.instructions, resuming=was_cut_off)

    async def resume(self, run_id: int, emit: Emit) -> None:
        """Go on with a run if it can go on, or else give its last reply. Errors are `Failed`."""
        try:
            run = await asyncio.to_thread(self.lifecycle.get, run_id)
            async with self.holding(run.thread_id):
                if self.is_closing:  # It got the thread from a turn that was cut off.
                    raise Stopped
                run, goes_on = await asyncio.to_thread(self.lifecycle.reopen, run_id)
                if goes_on:
                    await self._drive(run, emit, resuming=True)
                    return
                if not run.is_active:  # A retry may have been cut off just as it failed.
                    await asyncio.to_thread(self.lifecycle.end, run.id, run.status)
                emit(events.Finished(await asyncio.to_thread(self.lifecycle.reply_of, run.id)))
        except EverthreadError as error:
            emit(events.Failed(error))

    async def _drive(self, run: Run, emit: Emit, instructions: str = "", *, resuming: bool) -> None:
        """Run the turn in sight of the feed's watchers, and end the run if it gets no reply."""

        def tell(event: Event) -> None:
            emit(event)
            self._feed.publish(run, event)

        tell(events.Started(run.id, run.thread))
        try:
            async with self._interruptible(run.id):
                progress = await self._run_graph(run, tell, instructions, resuming)
                tell(events.Finished(await self._finish(run, progress, tell)))
        except LeaseLost:
            self._feed.publish(run, events.Failed(Stopped()))
            raise
        except asyncio.CancelledError:
            try:
                if not self.is_closing:
                    await asyncio.to_thread(self.lifecycle.end, run.id, "cancelled")
            finally:
                self._feed.publish(run, events.Failed(Stopped()))
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Stopped from None
        except EverthreadError as error:
            failure = error
            if await asyncio.to_thread(self.lifecycle.end, run.id, "failed"):
                failure = error.with_outcome("The thread is as it was.")
            self._feed.publish(run, events.Failed(failure))
            raise failure from error.__cause__

    async def _run_graph(
        self, run: Run, tell: Emit, instructions: str, resuming: bool
    ) -> _Progress:
        """Stream the run's graph, from its last checkpoint if it has one, and else anew."""
        graph = await asyncio.to_thread(self.graph, run.terms.topology)
        from langgraph.types import Command
        from langsmith import tracing_context

        from ...checkpoints.store import steps_of

        await self.prepare()
        saved = await graph.aget_state(steps_of(run.id)) if resuming else None
        if saved and saved.next and saved.values:
            progress = _Progress(saved.values)
            start = Command(resume=True) if saved.interrupts else None
        else:
            progress = _Progress(await asyncio.to_thread(self.lifecycle.begin, run, tell))
            start = {**progress.state, **({"instructions": instructions} if instructions else {})}
        modes = ["custom", "values", "tasks"] if self._feed.wants_steps else ["custom", "values"]
        config = {**steps_of(run.id), "recursion_limit": MOST_STEPS}
        services = self.services()
        try:
            # LANGSMITH_TRACING, set for some other project, would send every memory to LangSmith.
            with tracing_context(enabled=False):
                parts = graph.astream(
                    start, config, context=services, stream_mode=modes, subgraphs=True
                )
                async with aclosing(parts):
                    async for namespace, mode, data in parts:
                        if mode == "values":
                            progress.interrupted |= "__interrupt__" in data
                            progress.state.update(data)
                        elif mode == "tasks":
                            self._feed.publish(run, progress.step(namespace, data))
                        elif isinstance(data, Event):
                            progress.note(data)
                            tell(data)
        except asyncio.CancelledError:
            if not self.is_closing:
                seen = "".join(progress.text)
                await asyncio.to_thread(self.lifecycle.stop, run, progress.state, seen)
            raise
        except Stopped:
            await asyncio.to_thread(self.lifecycle.stop, run, progress.state, "")
            raise
        except Exception as error:
            failure = as_turn_error(error).with_outcome(SAVED)
            await asyncio.to_thread(self.lifecycle.fail, run, progress.state, failure)
            raise failure from error
        return progress

    async def _finish(self, run: Run, progress: _Progress, tell: Emit) -> Reply:
        """Park the run if its graph waits, file its closing state, and read its reply."""
        lifecycle, state = self.lifecycle, progress.state
        if progress.interrupted and not await asyncio.to_thread(lifecycle.park, state):
            return no_reply(run.id, run.thread)
        if state["head"] == run.id:
            failure = SettingsError(f"The topology {self._settings.topology} gave no reply.")
            await asyncio.to_thread(lifecycle.fail, run, state, failure)
            raise failure
        hits = progress.recalled.hits if progress.recalled else []
        reply = await asyncio.to_thread(lifecycle.finish, run, state, hits)
        # A node of the owner's own may reply without streaming, and code may add to a reply.
        if not reply.text.startswith(seen := "".join(progress.text)):
            tell(events.Restarted("amended", reply.text))
        elif rest := reply.text.removeprefix(seen):
            tell(events.Text(rest))
        for approval in reply.approvals:
            tell(events.ApprovalNeeded(approval))
        await self._hooks.run(HookCall("after_turn", run.thread, reply.text))
        return reply

    async def interrupt(self, run_ids: Collection[int]) -> None:
        """Cut off those of the runs that this process drives, and wait until they have ended."""
        driven = [each for run_id, each in self._driving.items() if run_id in run_ids]
        for deadline, _ in driven:
            if not deadline.expired():
                deadline.reschedule(0)
        for _, ended in driven:
            await ended.wait()

    @asynccontextmanager
    async def _interruptible(self, run_id: int) -> AsyncIterator[None]:
        """Lets `interrupt` cancel the block, and not the whole task that it is part of."""
        deadline, ended = self._driving[run_id] = asyncio.timeout(None), asyncio.Event()
        try:
            async with deadline:
                yield
        except TimeoutError:
            if deadline.expired():
                raise asyncio.CancelledError from None
            raise
        finally:
            del self._driving[run_id]
            ended.set()

    def graph(self, topology: str | None = None) -> Any:
        """The compiled topology; by default, the one in the settings. The first call is slow."""
        with self._compiling:
            return self._compiled(topology)

    def _compile(self, topology: str | None) -> Any:
        self.services()
        saver = self.lifecycle.checkpoints.load().saver
        # LangGraph takes seconds to import, and `recall` and `import` do not need it.
        with LANGCHAIN_IMPORT:
            from ...graphs.turn import build_turn

        return build_turn(self._settings, topology).compile(saver)


def no_reply(message_id: int, thread: str) -> Reply:
    """What the sender of a message gets if it is stored and nothing is said to it."""
    return Reply("", str(message_id), str(message_id), thread, [])


def as_turn_error(error: Exception) -> EverthreadError:
    """The error in words for the owner."""
    if isinstance(error, ExceptionGroup):
        return as_turn_error(error.exceptions[0])
    if isinstance(error, EverthreadError):
        return error
    log.debug("The turn failed.", exc_info=error)
    return EverthreadError(f"The turn failed ({type(error).__name__}: {one_line(error)}).")
