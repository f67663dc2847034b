"""The way in for every message: stored on arrival, then answered once and in order."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from sqlalchemy import Connection

from ...config.errors import EverthreadError, InputError, Stopped, StorageError, Veto, one_line
from ...config.event_loop import cancel_all
from ...config.paths import Home
from ...features.feature import Feature, Periodic
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview
from ...memory.memory import Memory
from ...nodes.events import Emit, Event, Failed, Finished, Notice, Restarted, Started, Text
from ...record import leases, old_branches, submissions, threads, turns
from ...record.database import Record
from ...record.fencing import LeaseLost
from ...record.incoming import Incoming, Submission
from ...record.items import load_item, parse_id
from ...record.old_branches import ConfirmationNeeded
from ...record.runs import ledger
from ...record.runs.run import Run
from ...record.submissions import SubmissionRow
from ...record.turns import Retry
from ..feed import Feed, Update
from ..runner.intake import Intake, check, load, save, submission_of, texts_in
from ..runner.lifecycle import SAVED
from ..runner.runner import Runner, as_turn_error, no_reply
from ..runner.runs import Attempt, Runs, start_attempt

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_ADOPT_SECONDS = 2.0
_REST_SECONDS = 30.0
_GLIMPSE_CHARS = 200
_COPY = "waiting:"
_WAITS = "Your message is saved, and waits for the turn before it."


class Inbox(Feature):
    """Stores messages, and hands each to the runner when those before it have been answered.

    A message is answered by the process that received it, which may have tools of its own. If that
    one is gone, any other takes it on. Either holds the thread's lease to do so.
    """

    def __init__(
        self, memory: Memory, feed: Feed, intake: Intake, runner: Runner, runs: Runs
    ) -> None:
        self._record, self._threads, self._feed = memory.record, memory.threads, feed
        self._intake, self._runner, self._runs = intake, runner, runs
        self._arrivals = asyncio.Lock()
        self._answering: dict[int, Attempt] = {}
        self._resting_until: dict[int, float] = {}
        self._reserving: Attempt | None = None

    def waiting(self, thread: str | None = None) -> list[Submission]:
        """The messages whose turn has not begun, in the order in which they will be answered."""
        with self._record.read() as db:
            rows = [row for row in submissions.waiting(db) if thread in (None, row.thread)]
            return [submission_of(db, row) for row in submissions.without_repeats(db, rows)]

    def withdraw(self, submission_id: int | str) -> None:
        """Take back a message that waits."""
        with self._record.write() as db:
            row = submissions.find(db, parse_id(submission_id))
            if not row or row.message_id:
                raise InputError(f"No message waits under the number {submission_id}.")
            repeats = [
                each.id for each in submissions.waiting(db) if row.key and each.key == row.key
            ]
            submissions.withdraw(db, [row.id, *repeats])

    def withdraw_marked(self, mark: bytes) -> None:
        """Take back the messages with this mark, which a client is sending again."""
        with self._record.read() as db:
            rows = submissions.waiting(db)
            void = [r.id for r in rows if mark in load(db, r.id, with_files=False)[0].marks]
        self._drop(*void)

    async def receive(
        self,
        incoming: Incoming,
        thread: str,
        emit: Emit | None,
        on_stored: Callable[[Submission], None],
        retry: Retry | None = None,
    ) -> EverthreadError | None:
        """Store a message and answer it, as a task of its own. Its result is an `Attempt`'s.

        The turn's events go to `emit`, and to the feed. A message that is refused raises.
        """
        # One at a time, so that messages are stored in the order in which they came.
        async with self._arrivals:
            row, submission = await asyncio.to_thread(self._store, incoming, thread, retry)
            task = asyncio.current_task()
            assert task
            self._track(row.id, task)
        on_stored(submission)
        return await self._attempt(row, emit)

    async def converse(
        self, incoming: Incoming, thread: str, emit: Emit, retry: Retry | None = None
    ) -> None:
        """Receive it and follow its turn to `Finished` or `Failed`. Cancelling stops the turn."""
        stored: list[Submission] = []
        task = start_attempt(self.receive(incoming, thread, emit, stored.append, retry))
        try:
            await asyncio.shield(task)
        except EverthreadError as error:
            emit(Failed(error))
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            if stored and not self._runner.is_closing:  # Otherwise the next process answers it.
                await asyncio.to_thread(self._drop, stored[0].id)
            raise

    async def next_from_owner(self, thread_id: int, announce: Callable[[], None]) -> str:
        """The owner's next message in the thread, which then begins no turn."""
        passed = {row.id for row in await asyncio.to_thread(self._rows)}
        announce()
        while True:
            for row in await asyncio.to_thread(self._rows):
                if row.thread_id == thread_id and row.id not in passed:
                    passed.add(row.id)
                    with suppress(Stopped):
                        if text := await self._intake.store_if_owners(row):
                            return text
            await asyncio.sleep(_POLL_SECONDS)

    async def adopt_orphans(self) -> None:
        """Take on the waiting messages that no process has reserved."""
        for row in await asyncio.to_thread(self._rows):
            if not row.is_reserved and self._resting_until.get(row.id, 0) < time.monotonic():
                self._take_on(row)

    def periodic(self) -> list[Periodic]:
        return [Periodic(self.adopt_orphans, _ADOPT_SECONDS)]

    async def drain(self) -> None:
        """Answer all that waits and is not another process's."""
        await self.adopt_orphans()
        if self._answering:
            await asyncio.wait(self._answering.values())

    async def stop(self) -> None:
        """Cut off every attempt. What still waits is free for the next process at once."""
        left = [*self._answering]
        await cancel_all([*self._answering.values(), self._reserving])
        with suppress(StorageError):  # The reservations lapse by themselves.
            await asyncio.to_thread(self._reserve, left, -1)

    def preview_erasure(self, plan: Preview) -> None:
        """List the waiting messages that hold the words. Each goes whole, with its files."""
        with self._record.read() as db:
            for row in submissions.waiting(db):
                if any(map(plan.reach.matcher.is_in, texts_in(load(db, row.id)[0]))):
                    said = one_line(submission_of(db, row).text or "(files)", _GLIMPSE_CHARS)
                    plan.copies[f"{_COPY}{row.id}"] = f"a message that waits for its turn: {said}"

    def erase(self, intent: Intent) -> None:
        self._drop(*(int(k.removeprefix(_COPY)) for k in intent.copies if k.startswith(_COPY)))

    def after_erase(self) -> None:
        """Withdraw what waits in a thread that is gone."""
        self._drop(*(row.id for row in self._rows() if not row.thread))

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """Empty the copy's inbox, or both agents would answer."""
        with closing(Record(copy.record)) as record, record.write() as db:
            submissions.withdraw(db, [row.id for row in submissions.waiting(db)])

    def _store(
        self, incoming: Incoming, name: str, retry: Retry | None
    ) -> tuple[SubmissionRow, Submission]:
        check(incoming, is_retry=bool(retry or incoming.replaces))
        key = self._record.keyed_hash("incoming", incoming.key) if incoming.key else None
        with self._record.read() as db:
            is_repeat = turns.keyed(db, key) is not None
        if is_repeat:  # What it was to replace has been replaced.
            retry = None
        elif incoming.replaces:
            retry = Retry(self._threads.resolve_message(name, incoming.replaces))
        thread = self._threads.get(name) if retry else self._threads.ensure(name)
        with self._record.write() as db:
            retry = retry and _agreed(db, thread.id, retry, incoming.confirmed)
            row = save(db, thread.id, key, incoming, retry)
            return row, submission_of(db, row)

    def _take_on(self, row: SubmissionRow) -> Attempt:
        """The attempt to answer a message whose sender is not here to follow it."""
        if row.id not in self._answering:
            self._track(row.id, start_attempt(self._attempt(row, None)))
        return self._answering[row.id]

    def _track(self, submission_id: int, task: Attempt) -> None:
        """Keep the submission reserved for this process until the task ends."""

        def forget(_: Attempt) -> None:
            # When closing, `stop` has yet to give up the reservation.
            if not self._runner.is_closing and self._answering.get(submission_id) is task:
                del self._answering[submission_id]

        self._answering[submission_id] = task
        task.add_done_callback(forget)
        if not self._reserving or self._reserving.done():
            self._reserving = start_attempt(self._keep_reserved())

    async def _attempt(self, row: SubmissionRow, emit: Emit | None) -> EverthreadError | None:
        self._resting_until.pop(row.id, None)
        try:
            await self._answer_in_turn(row, emit)
        except Exception as error:  # noqa: BLE001
            failure = await asyncio.to_thread(self._after_failure, row, as_turn_error(error))
            if emit:
                emit(Failed(failure))
            elif not isinstance(failure, Stopped):
                log.warning("A message was not answered: %s", failure)
            return failure
        return None

    async def _answer_in_turn(self, row: SubmissionRow, emit: Emit | None) -> None:
        tell = emit or (lambda _: None)
        is_told, failed = False, None
        while True:
            row, ahead = await asyncio.to_thread(self._look, row)
            if row.message_id:  # Another process has begun it, or a tool waited for it.
                if emit:
                    await self._follow(row.message_id, row.thread or "", emit)
                return None
            if ahead:
                # It failed and is still in the way, as on a full disk, so waiting is in vain.
                if failed and failed[0] == (type(ahead), ahead.id):
                    raise failed[1]
                if attempt := await self._wait_for(ahead):
                    error = None if attempt.cancelled() else attempt.result()
                    is_fault = error and not isinstance(error, LeaseLost | Stopped)
                    failed = ((type(ahead), ahead.id), error) if error and is_fault else None
                elif not is_told:
                    is_told = True
                    tell(Notice(_WAITS, passing=True))
                continue
            with suppress(LeaseLost):
                async with self._runner.holding(row.thread_id):
                    row, ahead = await asyncio.to_thread(self._look, row)
                    if not (ahead or row.message_id or self._runner.is_closing):
                        return await self._runner.answer(row, tell)

    async def _follow(self, message_id: int, thread: str, emit: Emit) -> None:
        """Give the sender the end of a turn that was begun elsewhere."""
        is_driven = False

        def find() -> Run | None:
            with self._record.read() as db:
                return ledger.find(db, message_id)

        def relay(event: Event) -> None:
            nonlocal is_driven
            is_driven = is_driven or isinstance(event, Started)
            if isinstance(event, Finished) and not is_driven:
                emit(Text(event.reply.text))
            emit(event)

        if await asyncio.to_thread(find):
            emit(Restarted("another process took the turn over", ""))
            await self._runner.resume(message_id, relay)
        else:
            emit(Finished(no_reply(message_id, thread)))

    def _look(self, row: SubmissionRow) -> tuple[SubmissionRow, SubmissionRow | Run | None]:
        """The submission as it is now, and what must end before its turn begins."""
        with self._record.read() as db:
            if not (now := submissions.find(db, row.id)):
                raise Stopped("The message was withdrawn.")
            if now.message_id:
                return now, None
            unfinished = ledger.unfinished_in(db, row.thread_id)
            return now, submissions.just_before(db, now) or next(
                (run for run in unfinished if not _is_sent_again(db, now, run)), None
            )

    async def _wait_for(self, ahead: SubmissionRow | Run) -> Attempt | None:
        """Wait a moment for it, and take it on if nobody has. Returns the attempt if it ended."""
        if isinstance(ahead, Run):
            task = self._runs.take_up(ahead.id)
        elif (
            ahead.id in self._answering.keys() | self._resting_until.keys() or not ahead.is_reserved
        ):
            task = self._take_on(ahead)
        else:
            return await asyncio.sleep(_POLL_SECONDS)
        await asyncio.wait([task], timeout=_POLL_SECONDS)
        return task if task.done() else None

    def _after_failure(self, row: SubmissionRow, error: EverthreadError) -> EverthreadError:
        """The error for the sender. A refused message is dropped; any other not begun waits on."""
        with suppress(StorageError):
            with self._record.read() as db:
                if not (now := submissions.find(db, row.id)) or now.message_id:
                    return error
                submission = submission_of(db, now)
            if isinstance(error, InputError | Veto):
                self._drop(row.id)
                where = (submission.thread, None, submission.channel)
                self._feed.send(Update(*where, Failed(error), refused=submission))
                return error
        self._resting_until[row.id] = time.monotonic() + _REST_SECONDS
        return EverthreadError(error.problem).with_outcome(SAVED)

    async def _keep_reserved(self) -> None:
        while self._answering:
            await asyncio.sleep(leases.LEASE_SECONDS / 4)
            with suppress(StorageError):
                await asyncio.to_thread(self._reserve, [*self._answering], leases.LEASE_SECONDS)

    def _reserve(self, ids: list[int], seconds: float) -> None:
        if ids and (still_waiting := [row.id for row in self._rows() if row.id in ids]):
            with self._record.write(durable=False) as db:
                submissions.reserve(db, still_waiting, seconds)

    def _rows(self) -> list[SubmissionRow]:
        with self._record.read() as db:
            return submissions.waiting(db)

    def _drop(self, *ids: int) -> None:
        if ids:
            with self._record.write() as db:
                submissions.withdraw(db, ids)


def _agreed(db: Connection, thread_id: int, retry: Retry, confirmed: bool) -> Retry:
    """The retry with what may leave for it. If more would by its turn, it is refused then."""
    message, leaving = old_branches.preview_retry(db, thread_id, retry.message_id)
    if leaving and not confirmed:
        raise ConfirmationNeeded(leaving)
    return Retry(message.id, leaving)


def _is_sent_again(db: Connection, row: SubmissionRow, run: Run) -> bool:
    """Whether the submission repeats the message of a run that was cut off, and so resumes it."""
    if run.status != "running":
        return False
    if row.key:
        known = turns.keyed(db, row.key)
        return bool(known and known.id == run.id)
    incoming, retry = load(db, row.id, with_files=False)
    is_plain = not (retry or incoming.attachments or incoming.quoted)
    is_last = threads.by_id(db, row.thread_id).head_id == run.id
    is_owners = incoming.terms.driver == run.terms.driver == "owner"
    return is_plain and is_last and is_owners and load_item(db, run.id).text == incoming.text
