"""What is written to the record and the checkpoints as a run opens, waits, goes on or ends."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...checkpoints.lazy import LazyCheckpoints
from ...config.errors import EverthreadError, Stopped
from ...memory.facts.portraits import PORTRAITS_JOB
from ...memory.memory import Memory
from ...memory.search.hits import Hit
from ...nodes.events import Emit, Notice, Reply
from ...nodes.state import CARRIED, TurnState
from ...record import seen_hashes, submissions, threads, turns
from ...record.branches import Branch
from ...record.database import get_property, set_property
from ...record.items import Item, load_item
from ...record.runs import approvals, journal, ledger
from ...record.runs.run import TO_OWNER, Run, Status
from ...record.submissions import SubmissionRow
from ...record.turns import Opening
from ...record.withdrawal import erasures_so_far

if TYPE_CHECKING:
    from ...nodes.services import Services

SAVED = "Your message is saved."

_LOOK_BACK = 40
_FIRST_LOOK_SECONDS = 10
_MOST_RESTARTS = 8
_EMBEDDED_AT_ONCE = 16
_WEAK_MODEL = (
    "No chat model is set, so a small local one ({name}) answers. It is weak and makes things up; "
    "`everthread setup` connects a capable one."
)


class TurnLifecycle:
    """Changes a run's status, and opens and closes its checkpoints. Every method blocks.

    A reply is the exception: `turns.store_reply` sets the status in the reply's own transaction,
    since a crash between the two would have the message answered twice.
    """

    def __init__(
        self,
        memory: Memory,
        services: Callable[[], "Services"],
        checkpoints: LazyCheckpoints,
        request: Callable[[str], None],
    ) -> None:
        """`services` are built when first called. `request` queues a job."""
        self._memory, self._record, self._request = memory, memory.record, request
        self.services, self.checkpoints = services, checkpoints

    def get(self, run_id: int) -> Run:
        with self._record.read() as db:
            return ledger.get(db, run_id)

    def open(self, row: SubmissionRow, opening: Opening, marks: Sequence[bytes]) -> Run:
        """Move a waiting message into its thread and begin its run, in one transaction."""
        with self._record.write() as db:
            old_head = opening.retry and threads.by_id(db, row.thread_id).head_id
            run = turns.begin_run(db, row.thread_id, opening)
            submissions.mark_stored(db, row.id, run.id)
            seen_hashes.leave(db, marks, run.id)
            kept_head = old_head and load_item(db, run.id).parent_id
        if old_head:
            self.checkpoints.load().leave_branch(old_head, kept_head)
        return run

    def reopen(self, run_id: int) -> tuple[Run, bool]:
        """The run, and whether it is running again. If not, it has ended or sleeps on."""
        with self._record.write() as db:
            run = ledger.get(db, run_id)
            if goes_on := run.is_active and _may_go_on(db, run):
                ledger.update(db, run_id, status="running", wake=None)
            return ledger.get(db, run_id), goes_on

    def begin(self, run: Run, emit: Emit) -> TurnState:
        """The state that the run's graph starts from."""
        if self.services().models.main.is_local:
            with self._record.write() as db:
                if not get_property(db, "weak_model_notice"):
                    set_property(db, "weak_model_notice", "given")
                    emit(Notice(_WEAK_MODEL.format(name=self._memory.settings.local_model.name)))
        carried = self.checkpoints.load().open_turn(run.id, self._before(run.id))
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

    def begin_hosted(self, thread_id: int, text: str) -> TurnState:
        """Begin a turn whose nodes run in someone else's graph, where no worker takes it up."""
        opening = Opening(turns.from_owner(text), status="waiting")
        return self.begin(turns.open_run(self._record, thread_id, opening), lambda _: None)

    def park_hosted(self, run_id: int) -> None:
        """Keep a run from the workers, since the hosting graph resumes its own interrupts."""
        with self._record.write() as db:
            ledger.update(db, run_id, wake=None, status="waiting")

    def park(self, state: TurnState) -> bool:
        """Let the run wait, with a reply that says why. False if nobody needs such a reply."""
        from ...nodes.act.reply import unsaid

        services = self.services()
        run, rounds = services.progress(state)
        with self._record.write() as db:
            asked = approvals.pending(db, run.id)
            # A worker then sees whether an answer came meanwhile, and when the question expires.
            wake = time.time() + _FIRST_LOOK_SECONDS if asked or not run.wake else run.wake
            ledger.update(db, run.id, wake=wake, status="waiting")
            erasures = erasures_so_far(db)
        if asked:
            text = turns.NEEDS_APPROVAL.format(", ".join(f"`{each.tool}`" for each in asked))
        elif run.is_task or (run.terms.driver == "job" and self._memory.budget.holds_up(run)):
            return False
        else:
            then = datetime.fromtimestamp(wake, self._memory.zone)
            text = turns.GOES_ON_LATER.format(f"{then:%H:%M}")
        current: TurnState = {**state, "erasures": erasures}
        reply = services.reply(current, unsaid(state, run, rounds) + text, "waiting", tainted=False)
        state["head"] = reply.get("head", run.id)
        services.queue_idle_job(run.thread_id)
        return True

    def stop(self, run: Run, state: TurnState, seen: str) -> None:
        """Cancel the run. What the owner saw of its reply stays part of the conversation."""
        from ...nodes.act.taint import state_is_tainted

        services = self.services()
        self.abandon(run.id, "cancelled")
        if state["head"] == run.id and seen.strip():
            tainted = state_is_tainted(state, services)
            state = {**state, **services.reply(state, f"{seen.strip()}…", tainted=tainted)}
        self._close_early(run, state)

    def fail(self, run: Run, state: TurnState, error: EverthreadError) -> None:
        with self._record.write() as db:
            ledger.abandon(db, run.id, "failed")
            # Nobody follows the events of a task, or of a job that has waited.
            if run.is_task or (run.terms.driver == "job" and run.reply_id):
                turns.say_in_run(db, run, turns.from_agent(f"It failed. {error}"))
        self._close_early(run, state)

    def finish(self, before: Run | None, state: TurnState, hits: Sequence[Hit] = ()) -> Reply:
        """Close a turn that has a reply. `before` is the run as it was when last taken up."""
        self._close(before, state)
        return self.reply_of(state["message"], hits)

    def reply_of(self, run_id: int, hits: Sequence[Hit] = ()) -> Reply:
        """The run's latest reply. If it has none, its failure or `Stopped` is raised."""
        with self._record.read() as db:
            run = ledger.get(db, run_id)
            asked = approvals.pending(db, run.id) if run.is_active else []
        if not run.reply_id and run.status == "failed":
            raise EverthreadError("The turn failed.").with_outcome(SAVED)
        if not run.reply_id:
            raise Stopped
        said = self._memory.message(run.reply_id)
        return Reply(said.text, said.id, str(run.id), run.thread, [*hits], asked, said.files)

    def abandon(self, run_id: int, status: Status) -> None:
        """Give a run that is still active its last status."""
        with self._record.write() as db:
            ledger.abandon(db, run_id, status)

    def cancel(self, run_id: int) -> set[int]:
        """Mark the run and all that it started as cancelled, and return their ids."""
        with self._record.write() as db:
            for each in (family := ledger.with_descendants(db, run_id)):
                ledger.abandon(db, each, "cancelled")
        return family

    def end(self, run_id: int, status: Status) -> bool:
        """End a run that got no reply. True if it was a retry, whose old branch is now back."""
        with self._record.write() as db:
            ledger.abandon(db, run_id, status)
            back = turns.conclude_retry(db, run_id)
        if back:
            self.checkpoints.load().drop_steps([run_id])
            self.reindex(back)
        return bool(back)

    def reindex(self, back: Sequence[Item]) -> None:
        """Follow up on items that are in recall again. The worker embeds the rest of many."""
        self._memory.upkeep.index_soon([each.id for each in back[-_EMBEDDED_AT_ONCE:]])
        if any(each.kind == "fact" for each in back):
            self._request(PORTRAITS_JOB)

    def _close_early(self, run: Run, state: TurnState) -> None:
        """Close a turn that never reached `post_process`. Its message is still to be mined."""
        self._close(run, state)
        self.services().queries.pop(run.id, None)
        self.services().queue_idle_job(run.thread_id)

    def _close(self, before: Run | None, state: TurnState) -> None:
        checkpoints = self.checkpoints.load()
        if not (before and before.reply_id):
            carried = {key: state[key] for key in CARRIED}
            checkpoints.close_turn(state["message"], state["head"], carried)
        elif state["head"] != state["message"]:
            with self._record.read() as db:
                calls = journal.calls_of(journal.read(db, before.id))
            loads = any(call.effects.personalities is not None for call in calls)
            changed = {"personalities": state["personalities"]} if loads else {}
            checkpoints.close_continuation(state["head"], self._before(state["head"]), changed)
        with self._record.read() as db:
            erased_meanwhile = erasures_so_far(db) != state["erasures"]
        if erased_meanwhile:
            checkpoints.drop_all_steps()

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


def _may_go_on(db: Connection, run: Run) -> bool:
    """Whether an active run has a next step. If it has none, it is ended or put back to sleep."""
    message, rounds = load_item(db, run.id), journal.read(db, run.id)
    if message.text is None or message.replaced or not run.thread:
        ledger.abandon(db, run.id, "cancelled")
        return False
    if run.status == "running":
        if ledger.count_restart(db, run.id) <= _MOST_RESTARTS:
            return True
        ledger.abandon(db, run.id, "failed")
        text = f"Run {run.id} was cut off again and again, so I gave it up."
        turns.say_in_run(db, run, turns.from_agent(text, channel=TO_OWNER))
        return False
    unrun = [call for call in journal.calls_of(rounds) if not call.outcome]
    asked = [each for call in unrun if (each := approvals.of_call(db, call))]
    if not unrun:
        return bool(run.wake and run.wake <= time.time())
    if any(each.status in ("allowed", "denied") for each in asked):
        return True
    if expiries := [each.expires.timestamp() for each in asked if each.status == "pending"]:
        ledger.update(db, run.id, wake=max(expiries))
    else:
        ledger.abandon(db, run.id, "cancelled")
    return False
