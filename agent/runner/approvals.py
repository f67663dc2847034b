"""Approvals, as interfaces show and answer them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from ...config.errors import EverthreadError
from ...config.event_loop import EventLoopThread
from ...config.limits import checked_name
from ...nodes.events import Emit, Event, Failed, Reply, outcome_of
from ...record.database import Record
from ...record.items import parse_id
from ...record.runs import approvals
from ...record.runs.approvals import ANYWHERE, Approval, Decision
from ...tools.policy import BY_OWNER
from .runner import Runner
from .runs import Runs

Keep = Sequence[str] | None
"""The keys of the rows of an approval's `preview` that are to stay."""


class Approvals:
    def __init__(self, record: Record, loop: EventLoopThread, runner: Runner, runs: Runs) -> None:
        self._record, self._loop, self._runner, self._runs = record, loop, runner, runs

    def pending(self) -> list[Approval]:
        with self._record.read() as db:
            return approvals.pending(db)

    def get(self, approval_id: int | str) -> Approval:
        with self._record.read() as db:
            return approvals.get(db, parse_id(approval_id))

    def answer(
        self, approval_id: int | str, decision: Decision = "once", keep: Keep = None
    ) -> Reply:
        """Answer it, and wait for the turn's next reply."""
        return outcome_of(list(self.stream(approval_id, decision, keep)))

    def submit(
        self, approval_id: int | str, decision: Decision = "once", keep: Keep = None
    ) -> Approval:
        """Store the answer and return. The turn goes on by itself."""

        async def go_on(run_id: int) -> None:
            self._runs.take_up(run_id)

        approval = self._decide(approval_id, decision, keep)
        self._loop.run(go_on(approval.run_id))
        return approval

    def stream(
        self, approval_id: int | str, decision: Decision, keep: Keep = None
    ) -> Iterator[Event]:
        return self._loop.iterate(partial(self._answer, approval_id, decision, keep))

    def astream(
        self, approval_id: int | str, decision: Decision, keep: Keep = None
    ) -> AsyncIterator[Event]:
        return self._loop.aiterate(partial(self._answer, approval_id, decision, keep))

    def allowed(self) -> list[str]:
        """The tools, and families of tools, that are allowed for good."""
        return sorted({name for name, _ in self.allowances()})

    def allowances(self) -> list[tuple[str, str]]:
        """Each of those with the situation in which it runs unasked."""
        with self._record.read() as db:
            return sorted(approvals.allowed(db))

    def allow(self, name: str) -> None:
        """Let a tool run unasked in the owner's turns, or `mcp:SERVER`'s read-only ones in any."""
        name = checked_name(name, "tool")
        with self._record.write() as db:
            approvals.allow(db, name, ANYWHERE if name.startswith("mcp:") else BY_OWNER)

    def revoke(self, name: str) -> None:
        with self._record.write() as db:
            approvals.revoke(db, name)

    def _decide(self, approval_id: int | str, decision: Decision, keep: Keep) -> Approval:
        with self._record.write() as db:
            return approvals.decide(db, parse_id(approval_id), decision, keep)

    async def _answer(
        self, approval_id: int | str, decision: Decision, keep: Keep, emit: Emit
    ) -> None:
        try:
            approval = await asyncio.to_thread(self._decide, approval_id, decision, keep)
        except EverthreadError as error:
            emit(Failed(error))
            return
        await self._runner.resume(approval.run_id, emit)
