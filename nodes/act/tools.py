"""The nodes between two model calls. They run tool calls, and wait for approvals or for time."""

import asyncio
import json
import logging
import time

from langgraph.runtime import Runtime
from langgraph.types import interrupt

from ...config.errors import EverthreadError, InputError, one_line
from ...config.limits import TURN_LIMITS
from ...models.chat import BROKEN_ARGUMENTS
from ...record.details import ToolResultDetail
from ...record.items import PRIVATE, Origin, least_trusted, load_item, load_items
from ...record.listing import Listing
from ...record.messages import file_names
from ...record.runs import approvals, journal, ledger, tool_stats
from ...record.runs.approvals import Approval
from ...record.runs.journal import Call, State
from ...record.runs.run import WORK
from ...record.storing import Draft
from ...record.withdrawal import erasures_so_far, lost_words_since
from ...tools import policy
from ...tools.hooks import HookCall
from ...tools.taint import Taint, quotes_untrusted
from ...tools.tool import Arguments, Tool, ToolContext
from ..events import Emit, ToolCalled, ToolReturned
from ..services import CallInfo, Services
from ..state import TurnState, TurnUpdate

log = logging.getLogger(__name__)

_IN_DOUBT = (
    "In doubt: this call was cut off, and may or may not have taken effect. Do not repeat it; "
    "check if you can, and tell the owner."
)
_ERASED_MEANWHILE = "[This result was not kept: something was erased while the call ran.]"
_REFUSALS = {"denied": "The owner refused this call.", "expired": "The owner did not answer."}


async def tools(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """policy → approval → journal → run. When it is run again, finished calls are skipped."""
    while True:
        executor = await asyncio.to_thread(
            ToolExecutor, state, runtime.context, runtime.stream_writer
        )
        if not (waiting := await executor.run_round()):
            return {"personalities": executor.personalities}
        # The answer is read from the record, so what the graph is resumed with does not matter.
        interrupt({"approvals": waiting})


def take_on(state: TurnState) -> TurnUpdate:
    """Switch to the limits, rules and tools of long work."""
    return {"kind": WORK}


def pause(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Give the thread back for as long as the model asked to wait."""
    run, rounds = runtime.context.progress(state)
    if run.wake and any(call.ending == "wait" for call in rounds[-1].calls):
        interrupt({"until": run.wake})
    return {}


class _Refused(EverthreadError):
    """The policy or the owner does not let the call run."""


class ToolExecutor:
    """Runs the open calls of a run's latest round."""

    def __init__(self, state: TurnState, services: Services, emit: Emit) -> None:
        self._services, self._record, self._emit = services, services.memory.record, emit
        self._run, rounds = services.progress(state)
        self._calls, self._round_id = journal.calls_of(rounds), rounds[-1].id
        self._open = [c for c in rounds[-1].calls if not c.outcome] if rounds[-1].is_open else []
        toolset = services.tools(state, self._run)
        self._tools, self._finder = toolset.usable, toolset.named_for("find_tools")
        self._limits = TURN_LIMITS[state.get("kind", "chat")]
        self._tokens = min(services.budgets_of(state).tool_results, self._limits.result_chars // 4)
        self._scope = services.scope(state)
        self._tainted, self._shown = rounds[-1].tainted, services.window(state).messages
        with self._record.read() as db:
            self._shown = [*self._shown, *services.recalled(db, state)]
            self._erasures = erasures_so_far(db)
        self._stats: dict[int, tuple[bool, float, set[str]]] = {}
        loaded = (names for c in self._calls if (names := c.effects.personalities) is not None)
        self.personalities: list[str] = [*[state["personalities"], *loaded][-1]]

    async def run_round(self) -> list[int]:
        """Run all that may run. Returns the ids of the approvals that the rest wait for."""
        tools = (self._tools.get(call.tool) for call in self._open)
        if all(tool and tool.risk == "read" for tool in tools):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._run_call(call)) for call in self._open]
            waiting = [task.result() for task in tasks]
        else:
            waiting = [await self._run_call(call) for call in self._open]
        return [approval.id for approval in waiting if approval]

    async def _run_call(self, call: Call) -> Approval | None:
        context = self._context(call)
        announcement = ToolCalled(call.id, call.tool, call.arguments)
        if call.state == "in_doubt" or (call.state == "started" and call.risk != "read"):
            self._emit(announcement)  # The process that started it never stored its result.
            return await self._conclude(call, "in_doubt", _IN_DOUBT, context)
        try:
            tool, arguments = self._checked(call)
            asked = await asyncio.to_thread(self._approval_needed, call, tool, arguments, context)
        except EverthreadError as error:
            self._emit(announcement)
            state = "refused" if isinstance(error, _Refused) else "failed"
            return await self._conclude(call, state, f"Error: {error}", context)
        if asked:
            return asked
        self._emit(announcement)
        state, result = await self._perform(call, tool, arguments, context)
        return await self._conclude(call, state, result, context)

    async def _conclude(self, call: Call, state: State, result: str, context: ToolContext) -> None:
        await asyncio.to_thread(self._finish, call, state, result, context)
        await self._services.hooks.run(HookCall("after_tool", self._run.thread, result, call.tool))
        self._emit(ToolReturned(call.id, call.tool, result, state != "done"))

    def _context(self, call: Call) -> ToolContext:
        info = CallInfo(call, self._tools, self._emit, lambda: context, self._services.models)
        host = self._services.host(info)
        memory, loaded = self._services.memory, self.personalities
        taint = Taint(self._tainted, self._record, self._run, call, self._shown)
        context = ToolContext(memory, self._scope, self._run, host, self._tokens, loaded, taint)
        return context

    def _checked(self, call: Call) -> tuple[Tool, Arguments]:
        if call.number >= self._limits.calls:
            raise InputError("This turn has no tool calls left. Answer with what you have.")
        if not (tool := self._tools.get(call.tool)):
            advice = f" {self._finder} finds those that exist." if self._finder else ""
            raise InputError(f"There is no tool named {call.tool!r}.{advice}")
        if call.arguments == BROKEN_ARGUMENTS:
            raise InputError("The arguments were not a whole JSON object, so nothing was run.")
        arguments = tool.parse(json.loads(call.arguments))
        if not tool.repeatable and self._is_repeat(call, tool.risk_of(arguments)):
            raise InputError("You have already made this call. Use its result.")
        return tool, arguments

    def _is_repeat(self, call: Call, risk: str) -> bool:
        """Whether the same call was made before. Looking again after a change is no repeat."""
        arguments = json.loads(call.arguments)
        for earlier in reversed(self._calls[: call.number]):
            if earlier.tool == call.tool and json.loads(earlier.arguments) == arguments:
                return True
            changes = earlier.risk != "read" and earlier.state in ("done", "planned")
            if changes and risk in ("read", "contained"):
                break
        return False

    def _approval_needed(
        self, call: Call, tool: Tool, arguments: Arguments, context: ToolContext
    ) -> Approval | None:
        """The approval that the call must wait for, if any. The policy is read anew each time."""
        with self._record.read() as db:
            asked, allowed = approvals.of_call(db, call), approvals.allowed(db)
            run, made_in = ledger.get(db, call.run_id), load_item(db, self._round_id)
        if not run.is_active or made_in.text is None or made_in.replaced:
            raise _Refused("The owner stopped this turn.")
        if asked and asked.status in _REFUSALS:
            raise _Refused(_REFUSALS[asked.status])
        if asked and asked.status == "allowed":
            return self._asked_again(call, asked, tool, arguments, context)
        question = policy.question_for(tool, arguments, run, context, allowed)
        if question and not run.terms.attended:
            raise _Refused(
                f"This needs the owner's approval, and nobody can be asked. {question.reason}"
            )
        if question and not asked:
            plan = tool.preview(context, arguments) if tool.preview else None
            if plan is not None and not plan:  # There is nothing to ask about.
                context.approved = plan
                return None
            if tool.subjects and run.audience == PRIVATE:
                question = question.about(tool.subjects(arguments))
            with self._record.write() as db:
                asked = approvals.ask(db, call, question, plan.listing if plan else None)
        elif asked and not question:
            with self._record.write() as db:
                approvals.close(db, asked.id, "allowed")
        return asked if question else None

    def _asked_again(
        self, call: Call, answered: Approval, tool: Tool, arguments: Arguments, context: ToolContext
    ) -> Approval | None:
        """A new approval, if the call would no longer erase just what the owner was shown."""
        if not tool.preview:
            return None
        plan, shown = tool.preview(context, arguments), answered.preview or Listing([])
        listing = plan.listing.keeping_as(shown.keep)
        if plan and listing.digest != shown.digest:
            with self._record.write() as db:
                return approvals.ask_again(db, call, answered, listing)
        context.approved = plan.without(*listing.keep)
        return None

    async def _perform(
        self, call: Call, tool: Tool, arguments: Arguments, context: ToolContext
    ) -> tuple[State, str]:
        try:
            hook = HookCall("before_tool", self._run.thread, call.arguments, call.tool)
            await self._services.hooks.run(hook)
        except EverthreadError as error:
            return "refused", f"Error: {error}"
        context.external = tool.external
        await asyncio.to_thread(self._start, call, tool.risk_of(arguments))
        began = time.monotonic()
        try:
            result, worked = await tool.call(context, arguments), True
        except EverthreadError as error:
            result, worked = f"Error: {error}", False
        except Exception as error:
            log.warning("The tool %s failed with %s.", call.tool, type(error).__name__)
            log.debug("Its traceback:", exc_info=True)
            result, worked = f"Error: {one_line(error)}", False
        given = json.loads(call.arguments).keys() & tool.parameters.get("properties", {}).keys()
        self._stats[call.number] = (worked, time.monotonic() - began, given)
        return "done" if worked else "failed", result

    def _start(self, call: Call, risk: str) -> None:
        # Reading twice does no harm, so only other intents wait for the disk.
        with self._record.write(durable=risk != "read") as db:
            journal.start(db, call, risk)

    def _finish(self, call: Call, state: State, result: str, context: ToolContext) -> None:
        tool = self._tools.get(call.tool)
        with self._record.write() as db:
            quoted = load_items(db, context.sources).values()
            behind = (load_item(db, self._round_id), *quoted)
            if not context.ending and lost_words_since(db, self._erasures, behind):
                result = _ERASED_MEANWHILE
            origins: list[Origin] = ["external" if context.external else "agent"]
            origins.extend(each.origin for each in quoted)
            detail = ToolResultDetail(
                raw=context.external,
                addresses=context.addresses,
                shares_request=context.shares_request,
                chars=(tool and tool.result_chars) or 0,
                files=file_names(context.files, context.memory.home.root),
                personalities=[*self.personalities] if context.loads_personality else None,
            )
            draft = Draft("tool_result", result or "(nothing)", least_trusted(origins))
            draft.audience, draft.detail = self._run.audience, detail
            draft.derived_from = [call.run_id, *context.sources]
            # An error about its arguments may quote a tool's schema.
            has_schema = bool(tool and not tool.is_trusted)
            draft.tainted = self._tainted or has_schema or quotes_untrusted(db, quoted)
            journal.finish(db, call, state, draft, context.ending if state == "done" else None)
            if stats := self._stats.pop(call.number, None):
                tool_stats.note(db, call.tool, *stats)
