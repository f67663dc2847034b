"""Threads, as interfaces manage them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..config.errors import InputError
from ..config.event_loop import EventLoopThread
from ..memory.memory import Memory
from ..record import old_branches, threads, turns
from ..record.items import parse_id
from ..record.messages import Message, replies_after
from ..record.old_branches import Leaving, OldBranch
from ..record.runs import ledger
from ..record.runs.reports import report_of
from ..record.storing import LAST_ID
from ..record.threads import MAIN, Thread
from ..record.traces import KEPT_TURNS, TurnTrace
from .messaging.inbox import Inbox
from .runner.runner import Runner
from .runner.runs import Runs


class ThreadManager:
    """Manages threads. A message is named by its id, or by the id it was imported with."""

    def __init__(
        self,
        memory: Memory,
        loop: EventLoopThread,
        inbox: Inbox,
        runner: Runner,
        runs: Runs,
        after_erase: Callable[[], None],
    ) -> None:
        self._memory, self._record, self._threads = memory, memory.record, memory.threads
        self._loop, self._inbox, self._runner, self._runs = loop, inbox, runner, runs
        self._after_erase, self.message = after_erase, memory.message
        self.get, self.ensure = memory.threads.get, memory.threads.ensure
        self.create, self.rename = memory.threads.create, memory.threads.rename

    def all(self) -> list[Thread]:
        """The most recently used first. The threads of tasks and subagents are left out."""
        with self._record.read() as db:
            inner = ledger.child_threads(db)
        return [thread for thread in self._threads.all() if thread.id not in inner]

    def exists(self, name: str) -> bool:
        with self._record.read() as db:
            return threads.find(db, name) is not None

    def fork(self, name: str, new_name: str, at: str | None = None) -> Thread:
        """Branch off after the turn of the message `at`; by default, after the last."""
        return self._threads.fork(name, new_name, self._resolve(name, at))

    def history(
        self, name: str = MAIN, limit: int = 50, before: str | None = None
    ) -> list[Message]:
        """The last messages, oldest first. The first one's id, as `before`, turns the page."""
        thread_id = self.get(name).id
        with self._record.read() as db:
            found = old_branches.history_under_retry(db, thread_id, limit, before)
        if found is None:
            found = self._threads.history(name, limit, self._resolve(name, before))
        return self._memory.messages(found)

    def following(self, name: str, after: str, limit: int = 50) -> list[Message]:
        """The messages that come after one, oldest first."""
        return self._memory.messages(self._threads.following(name, limit, parse_id(after)))

    def name_of(self, thread_id: int) -> str | None:
        """What a thread is called now. None if it has been deleted."""
        with self._record.read() as db, suppress(InputError):
            return threads.by_id(db, thread_id).name
        return None

    def branches(self, name: str = MAIN, limit: int = 50) -> list[OldBranch]:
        """What retries and edits have set aside in the thread, the newest first."""
        thread = self.get(name)
        with self._record.read() as db:
            return old_branches.of_thread(db, thread, limit)

    def has_branches(self, name: str = MAIN) -> bool:
        thread = self.get(name)
        with self._record.read() as db:
            return old_branches.any_in(db, thread.id)

    def branch(self, branch_id: int | str) -> list[Message]:
        """An old branch's messages, from where it parts from the thread."""
        with self._record.read() as db:
            found = old_branches.messages_of(db, parse_id(branch_id))
        return self._memory.messages(found)

    def restore(self, branch_id: int | str, *, confirmed: bool = False) -> Thread:
        """Bring an old branch back, with its facts and reminders. What took its place is set aside.

        If that is more than a message and its reply, `ConfirmationNeeded` is raised unless
        `confirmed`.
        """
        with self._record.write() as db:
            thread = old_branches.thread_of(db, parse_id(branch_id))
            if ledger.unfinished_in(db, thread.id):
                raise InputError(f"A turn is under way in {thread.name}. Wait for it, or stop it.")
            _, back = old_branches.restore(
                db, parse_id(branch_id), None if confirmed else Leaving()
            )
            turns.end_baseless_runs(db)
            restored = threads.by_id(db, thread.id)
        self._runner.lifecycle.reindex(back)
        return restored

    def last_owner_message(self, name: str = MAIN) -> str:
        """The id of the message that a retry answers again."""
        thread = self.get(name)
        with self._record.read() as db:
            return str(old_branches.retried_message(db, thread, None).id)

    def reply_ids(self, run_id: int) -> set[int]:
        """A run's last reply, and the report that passed it on to the owner."""
        with self._record.read() as db:
            if not (reply_id := ledger.get(db, run_id).reply_id):
                return set()
            return {reply_id, report_of(db, reply_id) or reply_id}

    def replies_after(self, message_id: int | str, limit: int = 100) -> list[Message]:
        """What the agent has said since, in any thread and any process, oldest first."""
        with self._record.read() as db:
            found = replies_after(db, int(message_id), limit)
        return self._memory.messages(found)

    def newest_id(self) -> int:
        with self._record.read() as db:
            return db.execute(LAST_ID).scalar_one()

    def delete(self, name: str) -> int:
        """Stop its turns, erase its messages, and say how many. Its forks stay whole."""
        thread = self.get(name)

        for waiting in self._inbox.waiting(thread.name):
            with suppress(InputError):  # Its turn has just begun.
                self._inbox.withdraw(waiting.id)
        self._runs.stop(thread.name)

        async def when_free() -> int:
            async with self._runner.holding(thread.id):
                erased = await asyncio.to_thread(self._threads.delete, thread.id)
                await asyncio.to_thread(self._after_erase)
                return len(erased)

        return self._loop.run(when_free())

    def trace(self, name: str = MAIN, at: str | None = None) -> TurnTrace:
        """What the prompts of a recent turn were made of. `at` is its message or its reply."""
        thread, message_id = self.get(name), self._resolve(name, at)
        if trace := self._memory.traces.of_turn(thread.id, message_id):
            return trace
        raise InputError(
            f"There is no trace of that turn. Each thread keeps its last {KEPT_TURNS}."
        )

    def _resolve(self, name: str, reference: str | None) -> int | None:
        return None if reference is None else self._threads.resolve_message(name, str(reference))
