"""The bookkeeping at both ends of a turn's graph."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime

from ...config.errors import EverthreadError
from ...memory.search.hits import Hit
from ...nodes.events import Event, Notice, Reply
from ...nodes.services import Services, unsaid
from ...nodes.state import CARRIED, TurnState
from ...record import turns
from ...record.branches import Branch
from ...record.database import get_property, set_property
from ...record.items import load_item
from ...record.runs import approvals, journal, ledger
from ...record.runs.run import Run
from ...record.withdrawal import erasures_so_far
from ..core import Core
from ..job_handlers import IDLE_JOB

_LOOK_BACK = 40
_FIRST_LOOK_SECONDS = 10
_WEAK_MODEL = (
    "No chat model is set, so a small local one ({name}) answers. It is weak and makes things up; "
    "`everthread setup` connects a capable one."
)


class TurnLifecycle:
    def __init__(self, core: Core, services: Services) -> None:
        self._core, self._services = core, services
        self._record, self._checkpoints = core.memory.record, core.checkpoints()

    def begin(self, run: Run, emit: Callable[[Event], None]) -> TurnState:
        if self._services.models.main.is_local:
            self._say_once_that_the_model_is_weak(emit)
        carried = self._checkpoints.open_turn(run.id, self._before(run.id))
        with self._record.read() as db:
            erasures = erasures_so_far(db)
        return TurnState(
            thread=run.thread_id,
            audience=run.audience,
            message=run.id,
            head=run.id,
            erasures=erasures,
            window_after=carried.get("window_after", 0),
            log=carried.get("log", []),
            personalities=carried.get("personalities", []),
            tier=run.terms.tier,
            kind="subagent" if run.parent_id else "chat",
        )

    def park(self, state: TurnState) -> bool:
        """Give the thread back, with a reply that says why. False if there is no need of one."""
        run, rounds = self._services.progress(state)
        with self._record.write() as db:
            asked = approvals.pending(db, run.id)
            # A worker then sees whether an answer came meanwhile, and when the question expires.
            wake = time.time() + _FIRST_LOOK_SECONDS if asked or not run.wake else run.wake
            ledger.update(db, run.id, wake=wake, status="waiting")
            erasures = erasures_so_far(db)
        if asked:
            text = f"I need your approval to run {', '.join(f'`{each.tool}`' for each in asked)}."
        elif run.is_task or (run.terms.driver == "job" and self._core.memory.budget.holds_up(run)):
            return False
        else:
            text = f"I will go on at {datetime.fromtimestamp(wake, self._core.memory.zone):%H:%M}."
        current: TurnState = {**state, "erasures": erasures}
        reply = self._services.reply(
            current, unsaid(state, run, rounds) + text, "waiting", tainted=False
        )
        state["head"] = reply.get("head", run.id)
        return True

    def stop(self, run: Run, state: TurnState, seen: str) -> None:
        """What the owner saw of a reply before stopping it is part of the conversation."""
        self._core.runs.abandon(run.id)
        if state["head"] == run.id and seen.strip():
            tainted = self._services.is_tainted(state)
            state = {**state, **self._services.reply(state, f"{seen.strip()}…", tainted=tainted)}
        self._close(run, state)

    def fail(self, run: Run, state: TurnState, error: EverthreadError) -> None:
        with self._record.write() as db:
            ledger.abandon(db, run.id, "failed")
            # Nobody follows the events of a task, or of a job that has waited.
            if run.is_task or (run.terms.driver == "job" and run.reply_id):
                turns.say_in_run(db, run, turns.from_agent(f"It failed. {error}"))
        self._close(run, state)

    def finish(self, before: Run | None, state: TurnState, hits: list[Hit]) -> Reply:
        """`before` is the run as it was when this stretch of it began."""
        self._close(before, state)
        run = self._core.runs.get(state["message"])
        for part in () if run.is_active else self._core.parts:
            part.after_turn(run)
        return self._core.runs.reply_of(run, hits)

    def _close(self, before: Run | None, state: TurnState) -> None:
        if not (before and before.reply_id):
            carried = {key: state[key] for key in CARRIED}
            self._checkpoints.close_turn(state["message"], state["head"], carried)
        elif state["head"] != state["message"]:
            with self._record.read() as db:
                calls = journal.calls_of(journal.read(db, before.id))
            loads = any(call.effects.personalities is not None for call in calls)
            changed = {"personalities": state["personalities"]} if loads else {}
            self._checkpoints.close_continuation(
                state["head"], self._before(state["head"]), changed
            )
        memory = self._core.memory
        if memory.extracts or self._core.hooks.listens_to("thread_idle"):
            delay = self._core.settings.memory.idle_seconds
            memory.jobs.enqueue(IDLE_JOB, delay=delay, thread=state["thread"])
        with self._record.read() as db:
            erased_meanwhile = erasures_so_far(db) != state["erasures"]
        if erased_meanwhile:
            self._checkpoints.drop_all_steps()

    def _before(self, message_id: int) -> Iterator[int]:
        """The messages before this one, nearest first. The parent is nearly always enough."""
        with self._record.read() as db:
            parent_id = load_item(db, message_id).parent_id
        if parent_id:
            yield parent_id
            with self._record.read() as db:
                branch = Branch.ending_at(db, parent_id)
                earlier = branch.messages(db, branch.length - _LOOK_BACK, branch.length - 1)
            yield from (each.id for each in reversed(earlier))

    def _say_once_that_the_model_is_weak(self, emit: Callable[[Event], None]) -> None:
        with self._record.write() as db:
            if not get_property(db, "weak_model_notice"):
                set_property(db, "weak_model_notice", "given")
                emit(Notice(_WEAK_MODEL.format(name=self._core.settings.local_model.name)))
