"""Runs one turn's graph, from its start or from where it stood, and files its closing state."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from langgraph.types import Command
from langsmith import tracing_context

from ...checkpoints.store import steps_of
from ...config.errors import EverthreadError, SettingsError, Stopped, one_line
from ...graphs.turn import build_turn
from ...nodes.events import ApprovalNeeded, Event, Finished, Recalled, Reply, Restarted, Step, Text
from ...nodes.services import Services
from ...nodes.state import TurnState
from ...record.runs.run import Run, Terms
from ...record.threads import Thread
from ...record.turns import Opening, from_owner, open_run
from ...tools.hooks import HookCall
from ..core import Core
from .lifecycle import TurnLifecycle
from .tool_host import ToolHost

log = logging.getLogger(__name__)

Emit = Callable[[Event], None]

_MOST_STEPS = 10_000


@dataclass
class _Progress:
    """How far a turn has got, as seen from outside the graph."""

    state: TurnState
    text: list[str] = field(default_factory=list)
    recalled: Recalled | None = None
    interrupted: bool = False
    began: dict[str, float] = field(default_factory=dict)

    def note(self, event: Event) -> None:
        if isinstance(event, Text):
            self.text.append(event.text)
        elif isinstance(event, Restarted):
            self.text = [event.text]
        elif isinstance(event, Recalled):
            self.recalled = event

    def step(self, namespace: tuple[str, ...], task: dict[str, Any]) -> Step:
        path = (*(each.partition(":")[0] for each in namespace), task["name"])
        seconds = time.monotonic() - self.began.setdefault(task["id"], time.monotonic())
        return Step(path, "result" in task, max(seconds, 0), dict(task.get("result") or {}))


class Turns:
    def __init__(self, core: Core) -> None:
        self._core, self._memory = core, core.memory
        self.services = Services(
            core.memory,
            core.hooks,
            core.worker.wake,
            core.toolbox,
            lambda calling: ToolHost(core, calling),
            lambda: (part.prompt() for part in core.parts),
        )
        self._ends = TurnLifecycle(core, self.services)
        self.graph_of = cache(self._compile)
        self.graph = self.graph_of(None)

    async def run(self, run: Run, emit: Emit, *, instructions: str = "", resuming: bool) -> None:
        """The caller holds the thread."""
        for part in self._core.parts:
            await part.prepare()
        graph = (
            await asyncio.to_thread(self.graph_of, run.terms.topology)
            if run.terms.topology
            else self.graph
        )
        saved = await graph.aget_state(steps_of(run.id)) if resuming else None
        if saved and saved.next and saved.values:
            start = Command(resume=True) if saved.interrupts else None
            progress = _Progress(saved.values)
        else:
            progress = _Progress(await asyncio.to_thread(self._ends.begin, run, emit))
            start = {**progress.state, **({"instructions": instructions} if instructions else {})}
        try:
            await self._run_graph(graph, start, run, progress, emit)
        except asyncio.CancelledError:
            if not self._core.is_closing:  # Otherwise the next process goes on with it.
                await asyncio.to_thread(
                    self._ends.stop, run, progress.state, "".join(progress.text)
                )
            raise
        except Stopped:
            await asyncio.to_thread(self._ends.stop, run, progress.state, "")
            raise
        except Exception as error:
            failure = _as_ours(error)
            await asyncio.to_thread(self._ends.fail, run, progress.state, failure)
            raise failure from error
        if progress.interrupted and not await asyncio.to_thread(self._ends.park, progress.state):
            emit(Finished(Reply("", str(run.id), str(run.id), run.thread, [])))
            return
        if progress.state["head"] == run.id:
            failure = SettingsError(f"The topology {self._core.settings.topology} gave no reply.")
            await asyncio.to_thread(self._ends.fail, run, progress.state, failure)
            raise failure
        hits = progress.recalled.hits if progress.recalled else []
        reply = await asyncio.to_thread(self._ends.finish, run, progress.state, hits)
        # A node of the owner's own may reply without streaming, and code may add to a reply.
        if (seen := "".join(progress.text)) != reply.text:
            rest = reply.text.removeprefix(seen)
            emit(Text(rest) if reply.text.startswith(seen) else Restarted("amended", reply.text))
        for approval in reply.approvals:
            emit(ApprovalNeeded(approval))
        await self._core.hooks.run(HookCall("after_turn", run.thread, reply.text))
        emit(Finished(reply))

    def begin_hosted(self, thread: Thread, text: str, topology: str | None = None) -> TurnState:
        """Begin a turn whose nodes run in someone else's graph, such as Studio's."""
        opening = Opening(from_owner(text), Terms(topology=topology), status="waiting")
        return self._ends.begin(open_run(self._memory.record, thread.id, opening), lambda _: None)

    def end_hosted(self, state: TurnState) -> Reply:
        return self._ends.finish(None, state, [])

    def _compile(self, topology: str | None) -> Any:
        return build_turn(self._core.settings, topology).compile(self._core.checkpoints().saver)

    async def _run_graph(
        self, graph: Any, start: Any, run: Run, progress: _Progress, emit: Emit
    ) -> None:
        feed = self._core.feed
        # LANGSMITH_TRACING, set for some other project, would send every memory to LangSmith.
        with tracing_context(enabled=False):
            stream = graph.astream(
                start,
                {**steps_of(run.id), "recursion_limit": _MOST_STEPS},
                context=self.services,
                stream_mode=["custom", "values", *["tasks"] * feed.wants_steps],
                subgraphs=True,
            )
            async with aclosing(stream):
                async for namespace, mode, data in stream:
                    if mode == "values":
                        progress.interrupted |= "__interrupt__" in data
                        progress.state.update(data)
                    elif mode == "tasks":
                        feed.publish(run, progress.step(namespace, data))
                    elif isinstance(data, Event):
                        progress.note(data)
                        emit(data)


def _as_ours(error: Exception) -> EverthreadError:
    if isinstance(error, ExceptionGroup):
        return _as_ours(error.exceptions[0])
    if isinstance(error, EverthreadError):
        return type(error)(f"{error} Your message is saved.")
    log.debug("The turn failed.", exc_info=error)
    cause = f"{type(error).__name__}: {one_line(error)}"
    return EverthreadError(f"The turn failed ({cause}). Your message is saved.")
