"""The way in for every message: stored on arrival, then answered once and in order."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...config.errors import EverthreadError, InputError, Stopped, StorageError, Veto, one_line
from ...config.paths import Home
from ...features.feature import Feature
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview
from ...nodes.events import Event, Failed, Notice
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
from ..feed import Update
from .stored import check, load, save, submission_of, texts_in

if TYPE_CHECKING:
    from ..core import Core

log = logging.getLogger(__name__)

Emit = Callable[[Event], None]
Attempt = asyncio.Task[EverthreadError | None]
"""Its result is why it failed, if it did."""

_POLL_SECONDS = 0.25
_ADOPT_SECONDS = 2.0
_REST_SECONDS = 30.0
_GLIMPSE_CHARS = 200
_COPY = "waiting:"
_SAVED = " Your message is saved."
_WAITS = "Your message is saved, and waits for the turn before it."


class Inbox(Feature):
    """A message is answered by the process that received it, which may have tools of its own.

    If that one is gone, any other takes it on. Either holds the thread's lease to do so.
    """

    def __init__(self, core: "Core") -> None:
        super().__init__(core)
        self._record = core.memory.record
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
        """A client sends its request again, so the one that a dead server left waiting is void."""
        with self._record.read() as db:
            rows = submissions.waiting(db)
            void = [r.id for r in rows if mark in load(db, r.id, with_files=False)[0].marks]
        for submission_id in void:
            self._drop(submission_id)

    async def submit(
        self, incoming: Incoming, thread: str, retry: Retry | None = None, emit: Emit | None = None
    ) -> Submission:
        """Store it and return. Its turn's events go to `emit`, and to the feed."""
        # One at a time, so that messages are stored in the order in which they came.
        async with self._arrivals:
            row, submission = await asyncio.to_thread(self._store, incoming, thread, retry)
            self._take_on(row, emit)
        return submission

    async def converse(
        self, incoming: Incoming, thread: str, emit: Emit, retry: Retry | None = None
    ) -> None:
        """Submit it and follow its turn to `Finished` or `Failed`. Cancelling stops the turn."""
        try:
            submission = await self.submit(incoming, thread, retry, emit)
        except EverthreadError as error:
            emit(Failed(error))
            return
        task = self._answering[submission.id]
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            if not self.core.is_closing:  # Otherwise the next process answers it.
                await asyncio.to_thread(self._drop, submission.id)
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
                        if text := await self.core.conversation.overhear(row):
                            return text
            await asyncio.sleep(_POLL_SECONDS)

    async def attend(self) -> None:
        while True:
            try:
                await self._adopt()
            except EverthreadError as error:
                log.warning("Messages are waiting: %s", error)
            await asyncio.sleep(_ADOPT_SECONDS)

    async def drain(self) -> None:
        """Answer all that waits and is not another process's."""
        await self._adopt()
        if self._answering:
            await asyncio.wait(self._answering.values())

    async def stop(self) -> None:
        """What still waits is free for the next process at once."""
        left, tasks = [*self._answering], [*self._answering.values(), self._reserving]
        for task in filter(None, tasks):
            task.cancel()
        await asyncio.gather(*filter(None, tasks), return_exceptions=True)
        with suppress(StorageError):  # The reservations lapse by themselves.
            await asyncio.to_thread(self._reserve, left, -1)

    def preview_forgetting(self, plan: Preview) -> None:
        """A waiting message that holds the words goes whole, with its files."""
        with self._record.read() as db:
            for row in submissions.waiting(db):
                if any(map(plan.reach.matcher.is_in, texts_in(load(db, row.id)[0]))):
                    said = one_line(submission_of(db, row).text or "(files)", _GLIMPSE_CHARS)
                    plan.copies[f"{_COPY}{row.id}"] = f"a message that waits for its turn: {said}"

    def erase(self, intent: Intent) -> None:
        for key in intent.copies:
            if key.startswith(_COPY):
                self._drop(int(key.removeprefix(_COPY)))

    def tidy_up(self) -> None:
        """What waits in a thread that is gone goes with it."""
        if gone := [row.id for row in self._rows() if not row.thread]:
            with self._record.write() as db:
                submissions.withdraw(db, gone)

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """Or both agents would answer."""
        with closing(Record(copy.record)) as record, record.write() as db:
            submissions.withdraw(db, [row.id for row in submissions.waiting(db)])

    def _store(
        self, incoming: Incoming, name: str, retry: Retry | None
    ) -> tuple[SubmissionRow, Submission]:
        named = self.core.memory.threads
        check(incoming, is_retry=bool(retry or incoming.replaces))
        key = self._record.keyed_hash("incoming", incoming.key) if incoming.key else None
        with self._record.read() as db:
            is_repeat = turns.keyed(db, key) is not None
        if is_repeat:  # What it was to replace has been replaced.
            retry = None
        elif incoming.replaces:
            retry = Retry(named.resolve_message(name, incoming.replaces))
        thread = named.get(name) if retry else named.ensure(name)
        with self._record.write() as db:
            retry = retry and _agreed(db, thread.id, retry, incoming.confirmed)
            row = save(db, thread.id, key, incoming, retry)
            return row, submission_of(db, row)

    def _take_on(self, row: SubmissionRow, emit: Emit | None = None) -> Attempt:
        def start(work: Coroutine[None, None, EverthreadError | None]) -> Attempt:
            # A blank context: the turn is no part of the caller's graph, nor under its leases.
            return asyncio.create_task(work, context=contextvars.Context())

        if row.id not in self._answering:
            self._answering[row.id] = task = start(self._see_through(row, emit))
            task.add_done_callback(lambda _: self._leave(row.id))
        if not self._reserving or self._reserving.done():
            self._reserving = start(self._keep_reserved())
        return self._answering[row.id]

    def _leave(self, submission_id: int) -> None:
        if not self.core.is_closing:  # `stop` has yet to give up its reservation.
            del self._answering[submission_id]

    async def _see_through(self, row: SubmissionRow, emit: Emit | None) -> EverthreadError | None:
        self._resting_until.pop(row.id, None)
        try:
            await self._answer_in_turn(row, emit)
        except Exception as error:  # noqa: BLE001
            failure = await asyncio.to_thread(self._after_failure, row, error)
            if emit:
                emit(Failed(failure))
            elif not isinstance(failure, Stopped):
                log.warning("A message was not answered: %s", failure)
            return failure
        return None

    async def _answer_in_turn(self, row: SubmissionRow, emit: Emit | None) -> None:
        conversation, tell = self.core.conversation, emit or (lambda _: None)
        is_told, failed = False, None
        while True:
            row, ahead = await asyncio.to_thread(self._look, row)
            if row.message_id:  # Another process has begun it, or a tool waited for it.
                if emit:
                    await conversation.join(row, emit)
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
                    tell(Notice(_WAITS))
                continue
            with suppress(LeaseLost):
                async with self.core.holding(row.thread_id):
                    row, ahead = await asyncio.to_thread(self._look, row)
                    if not (ahead or row.message_id or self.core.is_closing):
                        return await conversation.answer(row, tell)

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
            task = self.core.runs.take_up(ahead.id)
        elif (
            ahead.id in self._answering.keys() | self._resting_until.keys() or not ahead.is_reserved
        ):
            task = self._take_on(ahead)
        else:
            return await asyncio.sleep(_POLL_SECONDS)
        await asyncio.wait([task], timeout=_POLL_SECONDS)
        return task if task.done() else None

    def _after_failure(self, row: SubmissionRow, error: Exception) -> EverthreadError:
        """If its turn never began, a refused message is dropped and any other waits on."""
        if not isinstance(error, EverthreadError):
            log.debug("The turn failed.", exc_info=error)
            error = EverthreadError(f"The turn failed ({type(error).__name__}: {one_line(error)}).")
        with suppress(StorageError):
            with self._record.read() as db:
                if not (now := submissions.find(db, row.id)) or now.message_id:
                    return error
                submission = submission_of(db, now)
            if isinstance(error, InputError | Veto):
                self._drop(row.id)
                where = (submission.thread, None, submission.channel)
                self.core.feed.send(Update(*where, Failed(error), refused=submission))
                return error
        self._resting_until[row.id] = time.monotonic() + _REST_SECONDS
        return EverthreadError(f"{str(error).removesuffix(_SAVED)}{_SAVED}")

    async def _adopt(self) -> None:
        for row in await asyncio.to_thread(self._rows):
            if not row.is_reserved and self._resting_until.get(row.id, 0) < time.monotonic():
                self._take_on(row)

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

    def _drop(self, submission_id: int) -> None:
        with self._record.write() as db:
            submissions.withdraw(db, [submission_id])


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
