"""What a running tool call may ask of the agent."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from ...config.errors import InputError
from ...config.limits import TASKS_AT_ONCE
from ...memory.erasure.plans import Preview, Target
from ...memory.memory import Memory
from ...models.chat import Answer, Request
from ...models.tiers import Tier
from ...nodes.act.reply import say_in_run
from ...nodes.events import Event, Listening, Reasoning, outcome_of
from ...nodes.services import CallInfo
from ...record import turns
from ...record.details import MessageDetail
from ...record.fencing import fenced_context
from ...record.items import load_item
from ...record.runs import ledger
from ...record.runs.run import INSIDE, WORK, Run, Terms, TierName
from ...record.spending.shares import purpose_of
from ...record.storing import Draft
from ...record.turns import Opening, checked_message
from ...tools.builtin.tasks import SUBAGENT
from ...tools.hooks import HookCall, Hooks
from ...tools.tool import Tool
from .runner import Runner
from .runs import Runs

_SUBAGENTS_A_CALL = 16


@dataclass
class ToolHost:
    """Serves one tool call: it consults models, speaks, starts child runs and forgets."""

    memory: Memory
    hooks: Hooks
    runner: Runner
    runs: Runs
    next_from_owner: Callable[[int, Callable[[], None]], Awaitable[str]]
    preview_erasure: Callable[[Target], Preview]
    erase: Callable[[Preview], None]
    info: CallInfo
    _children: Iterator[int] = field(default_factory=count)

    @property
    def _run(self) -> Run:
        return self.info.context().run

    @property
    def context_tokens(self) -> int:
        return self._tier(self._run.terms.tier).context_tokens

    @property
    def tools(self) -> Collection[Tool]:
        return self.info.offered.values()

    def offers(self, tool: str) -> bool:
        return tool in self.info.offered

    async def consult(self, request: Request, tier: TierName) -> Answer:
        purpose = await asyncio.to_thread(purpose_of, self.memory.record, self._run)
        return await self._tier(tier).complete(request, purpose)

    async def hook(self, call: HookCall) -> None:
        await self.hooks.run(call)

    async def say(self, text: str) -> None:
        said = await asyncio.to_thread(say_in_run, self.memory, self._run, checked_message(text))
        self.info.emit(said)

    def think(self, text: str) -> None:
        self.info.emit(Reasoning(text))

    async def next_message(self, seconds: float) -> str | None:
        run = self._run
        if run.terms.driver != "owner":
            raise InputError("Only a turn that the owner began can wait for their next message.")
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.next_from_owner(
                    run.thread_id, lambda: self.info.emit(Listening())
                )
        return None

    async def subagent(self, task: str, tier: TierName, tools: list[str] | None) -> str:
        if not self.offers(SUBAGENT.name):
            raise InputError("This run cannot have subagents.")
        if unknown := set(tools or ()).difference(self.info.offered):
            raise InputError(f"You have no tool {', '.join(sorted(unknown))} to pass on.")
        terms = Terms(channel=INSIDE, tier=tier, tools=tools, topology="on-demand")
        child = await asyncio.to_thread(self._begin_child, task, terms, None)
        events: list[Event] = []
        # Not this call's context, or the subagent's graph would join its parent's.
        work = self.runner.resume(child.id, events.append)
        await asyncio.create_task(work, context=fenced_context())
        reply = outcome_of(events)
        context = self.info.context()
        context.sources.append(int(reply.id))
        context.external |= not await asyncio.to_thread(self._is_trusted, int(reply.id))
        return reply.text

    async def start_task(self, task: str, tier: TierName, continues: int | None) -> int:
        def begin() -> Run:
            if sum(run.is_task for run in self.runs.all(1_000, True)) >= TASKS_AT_ONCE:
                raise InputError(f"{TASKS_AT_ONCE} tasks are under way. Wait, or cancel one.")
            own = self._run.terms
            terms = Terms(channel=own.channel, attended=True, tier=tier, topology=WORK)
            return self._begin_child(task, terms, self._task(continues) if continues else None)

        child = await asyncio.to_thread(begin)
        self.runs.start_in_background(child.id)
        return child.id

    async def cancel_task(self, run_id: int) -> None:
        await self.runs.acancel((await asyncio.to_thread(self._task, run_id)).id)

    def preview_forgetting(self, ids: list[str], matching: str | None) -> Preview:
        return self.preview_erasure(Target(ids, matching, asking=self._run.id))

    async def forget(self, plan: Preview) -> None:
        await asyncio.to_thread(self.erase, plan)

    def _task(self, run_id: int) -> Run:
        if not (run := self.runs.get(run_id)).is_task:
            raise InputError(f"There is no task {run_id}.")
        return run

    def _tier(self, name: TierName) -> Tier:
        return getattr(self.info.models, name)

    def _is_trusted(self, message_id: int) -> bool:
        with self.memory.record.read() as db:
            return load_item(db, message_id).is_trusted

    def _begin_child(self, task: str, terms: Terms, after: Run | None) -> Run:
        """Open a child run, with a job's rights, its parent's taint and its tools at most."""
        parent, context, record = self._run, self.info.context(), self.memory.record
        if (number := next(self._children)) >= _SUBAGENTS_A_CALL:
            raise InputError(f"One call may have at most {_SUBAGENTS_A_CALL} subagents.")
        name = f"task-{parent.id}-{self.info.call.number}"
        if number:
            name += f"-{number}"
        key = record.keyed_hash(name)
        with record.read() as db:
            if begun := turns.keyed(db, key):  # The parent was killed, and has come here again.
                return ledger.get(db, begun.id)
        tools = parent.terms.tools if terms.tools is None else terms.tools
        terms = replace(terms, driver="job", grants=parent.terms.grants, tools=tools)
        tainted = context.taint.tainted or context.external
        message = Draft("message", checked_message(task), "external" if tainted else "agent")
        message.role, message.speaker, message.detail = "other", "Task", MessageDetail(task=True)
        message.import_key, message.derived_from, message.tainted = key, [parent.id], tainted
        thread = self.memory.threads.ensure(after.thread if after else name, parent.audience)
        return turns.open_run(record, thread.id, Opening(message, terms, parent_id=parent.id))
