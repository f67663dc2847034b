"""Runs one turn: stores the message, runs the graph, and files its closing checkpoint."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from langgraph.graph.state import CompiledStateGraph
from langsmith import tracing_context

from ..checkpoints.store import steps_of
from ..config.errors import EverthreadError, SettingsError, one_line
from ..graphs.extraction import extraction_graph
from ..graphs.turn import build_turn
from ..memory import threads
from ..memory.record.database import get_property, set_property
from ..memory.record.items import load_item
from ..memory.threads import Thread
from ..memory.turns import WITHHELD, Retry, store_message
from ..memory.withdrawal import erasures_so_far
from ..nodes.events import Event, Finished, Notice, Recalled, Reply, Restarted, Text
from ..nodes.services import Services
from ..nodes.state import CARRIED, TurnState
from ..tools.hooks import HookCall
from .chores import IDLE_JOB
from .core import Core

log = logging.getLogger(__name__)

Emit = Callable[[Event], None]

_WEAK_MODEL = (
    "No chat model is set, so a small local one ({name}) answers. It is weak and makes things up; "
    "`everthread setup` connects a capable one."
)


@dataclass
class _Progress:
    """How far a turn has got, as seen from outside the graph."""

    state: TurnState
    text: list[str] = field(default_factory=list)
    recalled: Recalled | None = None

    def note(self, event: Event) -> None:
        if isinstance(event, Text):
            self.text.append(event.text)
        elif isinstance(event, Restarted):
            self.text = [event.text]
        elif isinstance(event, Recalled):
            self.recalled = event


class Turns:
    def __init__(self, core: Core) -> None:
        self._core, self._memory = core, core.memory
        self._checkpoints = core.checkpoints()
        self.services = Services(core.memory, core.hooks, core.worker.wake)
        self.graph = build_turn(core.settings).compile(self._checkpoints.saver)
        self._extraction = extraction_graph()

    async def run(
        self,
        thread: Thread,
        text: str | None,
        emit: Emit,
        retry: Retry | None = None,
        subgraph: CompiledStateGraph | None = None,
    ) -> None:
        """The caller holds the thread. With `subgraph`, the calling graph keeps the steps."""
        await self._core.hooks.run(HookCall("before_turn", thread.name, text or ""))
        progress = _Progress(await asyncio.to_thread(self._begin, thread, text, retry, emit))
        try:
            await self._run_graph(progress, emit, subgraph)
        except asyncio.CancelledError:
            await asyncio.to_thread(self._end, progress, stopped=True)
            raise
        except Exception as error:
            await asyncio.to_thread(self._end, progress)
            if isinstance(error, EverthreadError):
                raise type(error)(f"{error} Your message is saved.") from error
            log.debug("The turn failed.", exc_info=True)
            cause = f"{type(error).__name__}: {one_line(error)}"
            raise EverthreadError(f"The turn failed ({cause}). Your message is saved.") from error
        reply_id, reply_text = await asyncio.to_thread(self._end, progress)
        if reply_id == progress.state["message"]:
            raise SettingsError(f"The topology {self._core.settings.topology} gave no reply.")
        if not progress.text:  # A node of the owner's own may reply without streaming.
            emit(Text(reply_text))
        await self._core.hooks.run(HookCall("after_turn", thread.name, reply_text))
        hits = progress.recalled.hits if progress.recalled else []
        emit(
            Finished(
                Reply(reply_text, str(reply_id), str(progress.state["message"]), thread.name, hits)
            )
        )

    async def extract(self, ids: list[int]) -> None:
        with tracing_context(enabled=False):
            await self._extraction.ainvoke({"ids": ids}, context=self.services)

    async def _run_graph(
        self, progress: _Progress, emit: Emit, subgraph: CompiledStateGraph | None
    ) -> None:
        graph: Any = subgraph or self.graph
        config = None if subgraph else steps_of(progress.state["message"])
        # LANGSMITH_TRACING, set for some other project, would send every memory to LangSmith.
        with tracing_context(enabled=False):
            stream = graph.astream(
                {**progress.state},
                config,
                context=self.services,
                stream_mode=["custom", "values"],
                subgraphs=True,
            )
            async with aclosing(stream):
                async for _, mode, data in stream:
                    if mode == "values":
                        progress.state.update(data)
                    elif isinstance(data, Event):
                        progress.note(data)
                        emit(data)

    def _begin(
        self, thread: Thread, text: str | None, retry: Retry | None, emit: Emit
    ) -> TurnState:
        record = self._memory.record
        if retry:
            with record.read() as db:
                thread = threads.by_id(db, thread.id)
        message = store_message(record, thread.id, text, retry)
        if retry:
            self._checkpoints.leave_branch(thread.head_id, kept_head_id=message.parent_id)
        if self.services.models.main.is_local:
            self._say_once_that_the_model_is_weak(emit)
        carried = self._checkpoints.open_turn(message.id, message.parent_id)
        with record.read() as db:
            erasures = erasures_so_far(db)
        return TurnState(
            thread=thread.id,
            audience=thread.audience,
            message=message.id,
            head=message.id,
            erasures=erasures,
            window_after=carried.get("window_after", 0),
            log=carried.get("log", []),
            personalities=carried.get("personalities", []),
        )

    def _end(self, progress: _Progress, *, stopped: bool = False) -> tuple[int, str]:
        """The id and text of the turn's last message."""
        state = progress.state
        # What the owner saw of a reply before stopping it is part of the conversation.
        if (
            stopped
            and state["head"] == state["message"]
            and (seen := "".join(progress.text).strip())
        ):
            state = {**state, **self.services.reply(state, f"{seen}…")}
        self._checkpoints.close_turn(
            state["message"], state["head"], {key: state[key] for key in CARRIED}
        )
        if self._memory.extracts or self._core.hooks.listens_to("thread_idle"):
            delay = self._core.settings.memory.idle_seconds
            self._memory.jobs.enqueue(IDLE_JOB, delay=delay, thread=state["thread"])
        with self._memory.record.read() as db:
            text = load_item(db, state["head"]).text or ""
        if text == WITHHELD:
            self._checkpoints.drop_all_steps()
        return state["head"], text

    def _say_once_that_the_model_is_weak(self, emit: Emit) -> None:
        with self._memory.record.write() as db:
            if not get_property(db, "weak_model_notice"):
                set_property(db, "weak_model_notice", "given")
                emit(Notice(_WEAK_MODEL.format(name=self._core.settings.local_model.name)))
