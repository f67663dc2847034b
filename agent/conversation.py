"""The way in for every message: one at a time for each thread, and answered once."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..config.errors import EverthreadError, Stopped
from ..config.limits import checked_name
from ..memory import threads, turns
from ..memory.record.fencing import fenced_context
from ..memory.record.items import Item, Origin, load_item
from ..memory.runs import ledger
from ..memory.runs.run import Driver, Run
from ..memory.storing import Draft
from ..memory.threads import Thread
from ..memory.turns import Opening, Retry, checked_message
from ..nodes.events import Event, Failed, Finished, Reply, Started
from ..tools.hooks import HookCall
from .incoming import Incoming
from .intake import take_in

if TYPE_CHECKING:
    from .core import Core

Emit = Callable[[Event], None]

_ORIGINS: dict[Driver, Origin] = {"owner": "owner", "job": "agent", "other": "other"}
_SPEAKERS: dict[Driver, str] = {"owner": "user", "job": "Job", "other": "Someone"}
_NO_TEXT = "(no text)"


class Conversation:
    def __init__(self, core: "Core") -> None:
        self._core, self._record = core, core.memory.record
        self._arrivals = asyncio.Lock()
        self._driving: dict[int, asyncio.Task[None]] = {}
        self._listeners: dict[int, asyncio.Future[str]] = {}

    async def converse(
        self, incoming: Incoming, name: str, emit: Emit, retry: Retry | None = None
    ) -> None:
        """Its last event is `Finished` or `Failed`."""
        try:
            if incoming.text or not (retry or incoming.attachments or incoming.quoted):
                checked_message(incoming.text)
            # One at a time, so that messages join the thread's queue in the order they came.
            async with self._arrivals:
                await self._core.turns()
                thread, retry = await asyncio.to_thread(self._address, name, incoming, retry)
            is_owners = incoming.terms.driver == "owner" and not retry
            if is_owners and (listener := self._listeners.pop(thread.id, None)):
                await self._hand_over(incoming, thread, listener, emit)
                return
            async with self._core.holding(thread.id):
                await self._answer(incoming, thread, retry, emit)
        except EverthreadError as error:
            emit(Failed(error))

    async def drive(self, run: Run, emit: Emit, *, instructions: str = "", resuming: bool) -> None:
        """Run its graph. The caller holds the thread."""

        def tell(event: Event) -> None:
            emit(event)
            self._core.feed.publish(run, event)

        running = (await self._core.turns()).run
        tell(Started(run.id, run.thread))
        # A blank context, or a subagent's graph would join its parent's.
        self._driving[run.id] = task = asyncio.create_task(
            running(run, tell, instructions=instructions, resuming=resuming),
            context=fenced_context(),
        )
        try:
            await task
        except asyncio.CancelledError:
            self._core.feed.publish(run, Failed(Stopped()))
            if (own := asyncio.current_task()) and own.cancelling():
                raise
            raise Stopped from None
        except EverthreadError as error:
            await asyncio.to_thread(self._core.runs.abandon, run.id, "failed")
            self._core.feed.publish(run, Failed(error))
            raise
        finally:
            del self._driving[run.id]

    async def interrupt(self, run_ids: set[int]) -> None:
        """Cut off those of the runs that this process drives, and wait until they have ended."""
        tasks = [task for run_id, task in self._driving.items() if run_id in run_ids]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def listen(self, thread_id: int, announce: Callable[[], None]) -> str:
        """The owner's next message in the thread, which then begins no turn."""
        heard = self._listeners[thread_id] = asyncio.get_running_loop().create_future()
        try:
            announce()
            return await heard
        finally:
            self._listeners.pop(thread_id, None)

    async def _answer(
        self, incoming: Incoming, thread: Thread, retry: Retry | None, emit: Emit
    ) -> None:
        known, run = (
            await asyncio.to_thread(self._known, incoming) if incoming.key else (None, None)
        )
        if known and not (run and run.status in ("running", "failed")):
            reply = await asyncio.to_thread(self._core.runs.reply_of, run) if run else None
            emit(Finished(reply or _no_reply(known, thread)))
            return
        opening = await self._opening(
            Incoming(known.text or _NO_TEXT, terms=incoming.terms, key=incoming.key)
            if known
            else incoming,
            thread,
            retry,
        )
        await self._core.hooks.run(HookCall("before_turn", thread.name, opening.message.text))
        begun = await asyncio.to_thread(self._open, thread, opening)
        resuming = bool(run and run.status == "running")
        await self.drive(begun, emit, instructions=incoming.instructions, resuming=resuming)

    async def _hand_over(
        self, incoming: Incoming, thread: Thread, listener: asyncio.Future[str], emit: Emit
    ) -> None:
        def store() -> Item:
            with self._record.write() as db:
                known = turns.keyed(db, opening.message.import_key)
                return known or turns.store_message(db, thread.id, opening)

        opening = await self._opening(incoming, thread, None)
        message = await asyncio.to_thread(store)
        if not listener.done():
            listener.set_result(message.text or "")
        emit(Finished(_no_reply(message, thread)))

    async def _opening(self, incoming: Incoming, thread: Thread, retry: Retry | None) -> Opening:
        enclosures = [
            Draft("document", checked_message(each.text), "external", detail={"file": each.source})
            for each in incoming.quoted
            if each.text.strip()
        ]
        spoken, attached = "", []
        if incoming.attachments:
            spoken, attached = await take_in(self._core, incoming.attachments, thread.audience)
        text = "\n".join(filter(None, (incoming.text, spoken))) or _NO_TEXT * (not retry)
        driver = incoming.terms.driver
        message = Draft(
            "message",
            text,
            incoming.origin or _ORIGINS[driver],
            role="user" if driver == "owner" else "other",
            speaker=checked_name((incoming.speaker or _SPEAKERS[driver])[:200], "speaker"),
            import_key=await asyncio.to_thread(self._key, incoming) if incoming.key else None,
        )
        return Opening(message, incoming.terms, [*enclosures, *attached], retry)

    def _address(
        self, name: str, incoming: Incoming, retry: Retry | None
    ) -> tuple[Thread, Retry | None]:
        named = self._core.memory.threads
        if incoming.replaces:
            retry = Retry(named.resolve_message(name, incoming.replaces))
        return named.get(name) if retry else named.ensure(name), retry

    def _key(self, incoming: Incoming) -> bytes:
        return self._record.keyed_hash("incoming", incoming.key or "")

    def _known(self, incoming: Incoming) -> tuple[Item | None, Run | None]:
        key = self._key(incoming)
        with self._record.read() as db:
            message = turns.keyed(db, key)
            return message, message and ledger.find(db, message.id)

    def _open(self, thread: Thread, opening: Opening) -> Run:
        if not opening.retry:
            return turns.open_run(self._record, thread.id, opening)
        with self._record.read() as db:
            old_head = threads.by_id(db, thread.id).head_id
        run = turns.open_run(self._record, thread.id, opening)
        with self._record.read() as db:
            kept_head = load_item(db, run.id).parent_id
        self._core.checkpoints().leave_branch(old_head, kept_head)
        return run


def _no_reply(message: Item, thread: Thread) -> Reply:
    return Reply("", str(message.id), str(message.id), thread.name, [])
