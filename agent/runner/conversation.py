"""Begins the turn of a message that has waited, and drives runs. Callers hold the thread."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...config.errors import EverthreadError, Stopped
from ...config.limits import checked_name
from ...memory.facts.portraits import PORTRAITS_JOB
from ...nodes.events import Event, Failed, Finished, Reply, Restarted, Started, Text
from ...record import seen_hashes, submissions, threads, turns
from ...record.details import DocumentDetail
from ...record.fencing import LeaseLost, fenced_context
from ...record.incoming import Incoming
from ...record.items import Item, Origin, load_item
from ...record.runs import ledger
from ...record.runs.run import Driver, Run, Status
from ...record.storing import Draft
from ...record.submissions import SubmissionRow
from ...record.threads import Thread
from ...record.turns import Opening, Retry, checked_message
from ...tools.hooks import HookCall
from ..messaging.stored import SPEAKER_CHARS, load
from .attachments import take_in

if TYPE_CHECKING:
    from ..core import Core

Emit = Callable[[Event], None]

_ORIGINS: dict[Driver, Origin] = {"owner": "owner", "job": "agent", "other": "other"}
_SPEAKERS: dict[Driver, str] = {"owner": "user", "job": "Job", "other": "Someone"}
_NO_TEXT = "(no text)"
_EMBEDDED_AT_ONCE = 16


class Conversation:
    def __init__(self, core: "Core") -> None:
        self._core, self._record = core, core.memory.record
        self._driving: dict[int, asyncio.Task[None]] = {}

    async def answer(self, row: SubmissionRow, emit: Emit) -> None:
        """Its last event is `Finished`, unless it raises."""
        thread, incoming, retry, known = await asyncio.to_thread(self._load, row)
        run = known and await asyncio.to_thread(self._run_of, known.id)
        if known and not (run and run.status in ("running", "failed") and not known.replaced):
            await asyncio.to_thread(self._store, row, known)
            reply = await asyncio.to_thread(self._core.runs.reply_of, run) if run else None
            emit(Finished(reply or _no_reply(known.id, thread.name)))
            return
        if known:
            opening = await self._opening(
                Incoming(known.text or _NO_TEXT, terms=incoming.terms), row, thread, None
            )
        else:
            opening = await self._opening(incoming, row, thread, retry)
        await self._core.hooks.run(HookCall("before_turn", thread.name, opening.message.text))
        begun = await asyncio.to_thread(self._open, row, incoming, opening)
        resuming = bool(run and run.status == "running")
        await self.drive(begun, emit, instructions=incoming.instructions, resuming=resuming)

    async def overhear(self, row: SubmissionRow) -> str | None:
        """Store a message of the owner's with no turn, for the tool that waits for its text."""
        thread, incoming, retry, known = await asyncio.to_thread(self._load, row)
        if known or retry or incoming.terms.driver != "owner":
            return None
        opening = await self._opening(incoming, row, thread, None)
        return (await asyncio.to_thread(self._store, row, opening)).text

    async def join(self, row: SubmissionRow, emit: Emit) -> None:
        """Give its sender the end of a turn begun elsewhere. The thread must not be held."""
        assert row.message_id
        if not await asyncio.to_thread(self._run_of, row.message_id):
            emit(Finished(_no_reply(row.message_id, row.thread or "")))
            return
        is_driven = False

        def relay(event: Event) -> None:
            nonlocal is_driven
            is_driven |= isinstance(event, Started)
            if isinstance(event, Finished) and not is_driven:
                emit(Text(event.reply.text))
            emit(event)

        emit(Restarted("another process took the turn over", ""))
        await self._core.runs.resume(row.message_id, relay)

    async def drive(self, run: Run, emit: Emit, *, instructions: str = "", resuming: bool) -> None:
        """Run its graph."""

        def tell(event: Event) -> None:
            emit(event)
            self._core.feed.publish(run, event)

        async def work() -> None:
            running = (await self._core.turns()).run
            await running(run, tell, instructions=instructions, resuming=resuming)

        tell(Started(run.id, run.thread))
        # Not the caller's context, or a subagent's graph would join its parent's.
        self._driving[run.id] = task = asyncio.create_task(work(), context=fenced_context())
        failure: EverthreadError = Stopped()
        try:
            await task
        except LeaseLost:
            self._core.feed.publish(run, Failed(failure))
            raise
        except asyncio.CancelledError:
            if not self._core.is_closing:  # Otherwise the next process goes on with it.
                await asyncio.to_thread(self.end, run.id, "cancelled")
            self._core.feed.publish(run, Failed(failure))
            if (own := asyncio.current_task()) and own.cancelling():
                raise
            raise failure from None
        except EverthreadError as error:
            failure = error
            if await asyncio.to_thread(self.end, run.id, "failed"):
                said = str(error).removesuffix(" Your message is saved.")
                failure = type(error)(f"{said} The thread is as it was.")
            self._core.feed.publish(run, Failed(failure))
            raise failure from error.__cause__
        finally:
            del self._driving[run.id]

    def end(self, run_id: int, status: Status) -> bool:
        """End a run that got no reply. True if it was a retry, whose old branch is now back."""
        with self._record.write() as db:
            ledger.abandon(db, run_id, status)
            back = turns.conclude_retry(db, run_id)
        if back:
            self._core.checkpoints().drop_steps([run_id])
            self.reindex(back)
        return bool(back)

    def reindex(self, back: Sequence[Item]) -> None:
        """Follow up on items that are in recall again. The worker embeds the rest of many."""
        self._core.memory.upkeep.index_soon([each.id for each in back[-_EMBEDDED_AT_ONCE:]])
        if any(each.kind == "fact" for each in back):
            self._core.request(PORTRAITS_JOB)

    async def interrupt(self, run_ids: set[int]) -> None:
        """Cut off those of the runs that this process drives, and wait until they have ended."""
        tasks = [task for run_id, task in self._driving.items() if run_id in run_ids]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def _opening(
        self, incoming: Incoming, row: SubmissionRow, thread: Thread, retry: Retry | None
    ) -> Opening:
        enclosures = [
            Draft(
                "document",
                checked_message(each.text),
                "external",
                detail=DocumentDetail(file=each.source),
            )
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
            speaker=checked_name(
                (incoming.speaker or _SPEAKERS[driver])[:SPEAKER_CHARS], "speaker"
            ),
            import_key=row.key,
        )
        return Opening(message, incoming.terms, [*enclosures, *attached], retry)

    def _load(self, row: SubmissionRow) -> tuple[Thread, Incoming, Retry | None, Item | None]:
        """The last is the message that came before under the same key."""
        with self._record.read() as db:
            return threads.by_id(db, row.thread_id), *load(db, row.id), turns.keyed(db, row.key)

    def _run_of(self, message_id: int) -> Run | None:
        with self._record.read() as db:
            return ledger.find(db, message_id)

    def _store(self, row: SubmissionRow, said: Item | Opening) -> Item:
        """End the submission's wait without a turn."""
        with self._record.write() as db:
            message = (
                turns.store_message(db, row.thread_id, said) if isinstance(said, Opening) else said
            )
            submissions.mark_stored(db, row.id, message.id)
            return message

    def _open(self, row: SubmissionRow, incoming: Incoming, opening: Opening) -> Run:
        with self._record.write() as db:
            old_head = opening.retry and threads.by_id(db, row.thread_id).head_id
            run = turns.begin_run(db, row.thread_id, opening)
            submissions.mark_stored(db, row.id, run.id)
            seen_hashes.leave(db, incoming.marks, run.id)
            kept_head = old_head and load_item(db, run.id).parent_id
        if old_head:
            self._core.checkpoints().leave_branch(old_head, kept_head)
        return run


def _no_reply(message_id: int, thread: str) -> Reply:
    return Reply("", str(message_id), str(message_id), thread, [])
