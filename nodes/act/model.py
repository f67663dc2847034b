"""Calls the model."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from langgraph.runtime import Runtime
from langgraph.types import interrupt

from ...config.errors import ContextOverflowError, ModelError, RequestRefused, Stopped
from ...memory.compression import slide
from ...models.chat import WITHOUT_TOOLS, Answer, Delta, DeltaKind
from ...models.tiers import Tier
from ...record.database import get_property, set_property
from ...record.details import MessageDetail
from ...record.items import load_item
from ...record.runs import journal, ledger
from ...record.runs.journal import Call, Round
from ...record.runs.run import NOTHING_TO_SAY, WORK, Run
from ...record.spending.budget import BudgetReached
from ...record.spending.shares import purpose_of
from ...record.withdrawal import erasures_so_far
from ..compress import make_room
from ..events import Notice, Reasoning, Restarted, Text
from ..services import Services
from ..state import TurnState, TurnUpdate
from .claims import ClaimGuard
from .prompt import Prompt, build_prompt
from .reply import say_in_run, store_reply, unsaid

_OUT_OF_CALLS = "I ran out of tool calls before I had an answer. Ask again and I will go on."
_SHORTENED = (
    "A shorter prompt worked, so prompts stay shorter for an hour. If the model's context is the "
    "cause, set model.context_tokens."
)
_NOTHING_DONE = "No tool was used for this reply, so it has set, sent and changed nothing."
_MOST_GUESSES = 5
_TOLD_OF_TOOLS = "no_tools_notice"
_Completed = tuple[TurnUpdate, Prompt, Answer]
_EVENTS = {
    "text": Text,
    "reasoning": Reasoning,
    "notice": Notice,
    "delay": partial(Notice, passing=True),
}


async def model(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Stream the model's answer. It is either calls for `tools`, or the reply, which is stored."""
    services = runtime.context
    erasures, is_wanted, run, rounds = await asyncio.to_thread(_load_turn, state, services)
    if rounds and rounds[-1].is_open:  # The model answered before the process was killed.
        return {"rounds": [each.id for each in rounds]}
    said = unsaid(state, run, rounds)
    for call in journal.calls_of(rounds[-1:]):
        if call.ending in ("done", "blocked"):
            said = "" if call.result == NOTHING_TO_SAY else said
            runtime.stream_writer(Restarted("the task is over", f"{said}{call.result}"))
            return await asyncio.to_thread(_end_with, call, said, state, services)
    if not is_wanted:
        raise Stopped

    def relay(kind: DeltaKind, text: str) -> None:
        runtime.stream_writer(Restarted(text, said) if kind == "restart" else _EVENTS[kind](text))

    ask = partial(_complete, state, services, run, rounds)
    (update, prompt, answer), claims = await _checked(ask, state, services, run, rounds, relay)
    assert answer.usage
    traced = (run.thread_id, run.id, prompt.sections, answer.usage, state.get("failed_arms", []))
    await asyncio.to_thread(services.memory.traces.add, *traced, prompt.request, erasures)
    if claims and not state.get("put_back"):
        runtime.stream_writer(Restarted("it claimed what it had not done", ""))
        update["put_back"] = True
        return {**update, **await model({**state, **update}, runtime)}
    if claims:
        runtime.stream_writer(Notice(_NOTHING_DONE))
    if run.is_scheduled and not (answer.text.strip() or answer.tool_calls):
        quiet = (services.memory.record, state, NOTHING_TO_SAY, "done", prompt.tainted)
        return {**update, **await asyncio.to_thread(store_reply, *quiet)}
    is_work = state.get("kind") == WORK
    report = rounds[-1].message if is_work and rounds and not rounds[-1].calls else None
    # In work, plain text is a report on progress, unless it comes twice running.
    goes_on = answer.tool_calls or (is_work and prompt.request.tools and not report)
    if goes_on and prompt.request.may_call_tools:
        round_id = await asyncio.to_thread(_journal, answer, prompt, state, run, services, erasures)
        if round_id is None:
            runtime.stream_writer(Restarted("something was erased", ""))
            return {**update, **await model({**state, **update}, runtime)}
        if answer.text:
            runtime.stream_writer(Restarted("a step is over", "") if is_work else Text("\n\n"))
        if report:
            reported = (services.memory, run, report["content"], prompt.tainted)
            runtime.stream_writer(await asyncio.to_thread(say_in_run, *reported))
        return {**update, "rounds": [*(each.id for each in rounds), round_id]}
    if answer.truncated:
        runtime.stream_writer(Notice("The reply was cut off at the model's length limit."))
    if not answer.text:
        relay("text", _OUT_OF_CALLS)
    reply, status = said + (answer.text or _OUT_OF_CALLS), "blocked" if is_work else "done"
    stored = await asyncio.to_thread(
        store_reply, services.memory.record, state, reply, status, prompt.tainted, answer
    )
    return {**update, **stored}


def _load_turn(state: TurnState, services: Services) -> tuple[int, bool, Run, list[Round]]:
    """The erasures so far, whether the message is neither erased nor taken back, and the run."""
    with services.memory.record.read() as db:
        erasures, message = erasures_so_far(db), load_item(db, state["message"])
    return erasures, message.text is not None and not message.replaced, *services.progress(state)


async def _checked(
    ask: Callable[[Delta], Awaitable[_Completed]],
    state: TurnState,
    services: Services,
    run: Run,
    rounds: list[Round],
    relay: Delta,
) -> tuple[_Completed, bool]:
    """The answer, and whether it claims an action with no call. The first such is held back."""
    is_chat = state.get("kind", "chat") == "chat" and run.terms.driver != "job"
    may_claim = is_chat and not rounds and services.settings.recall.enabled
    if not (may_claim and await asyncio.to_thread(_invites_action, state, services)):
        return await ask(relay), False
    guard = ClaimGuard(services.claims, relay)
    completed, claims = await guard.watch(ask(guard.relay))
    claims = claims and not completed[2].tool_calls
    if not claims or state.get("put_back"):
        guard.release()
    return completed, claims


def _invites_action(state: TurnState, services: Services) -> bool:
    replies = [each for each in services.window(state).messages if each.role == "assistant"]
    follows_calls = bool(replies and MessageDetail.of(replies[-1].detail).results)
    message = services.message(state).text or ""
    return services.claims.invites_action(message, follows_calls=follows_calls)


async def _complete(
    state: TurnState, services: Services, run: Run, rounds: list[Round], relay: Delta
) -> _Completed:
    tier, update = services.tier(state), TurnUpdate()

    def fitted_prompt() -> Prompt:
        """Makes room if the topology has no `compress`, or the context proved smaller."""
        update.update(make_room(state, services, services.compressor if state["log"] else slide))
        return build_prompt({**state, **update}, services, run, rounds)

    await tier.prepare()
    purpose = await asyncio.to_thread(purpose_of, services.memory.record, run)
    while True:
        try:
            prompt, answer = await _as_short_as_needed(tier, fitted_prompt, purpose, relay)
            break
        except BudgetReached as reached:
            is_job = run.terms.driver == "job" and not run.parent_id
            if not (is_job or run.terms.topology == WORK):
                raise  # A parent run, or someone in a group, wants this answer now.
            await asyncio.to_thread(_wake_at, reached.until, run, services)
            # It returns once for each time that this step has been resumed, and then parks the run.
            interrupt({"until": reached.until})
    if not prompt.request.tools and (
        notice := await asyncio.to_thread(_no_tools_notice, state, services)
    ):
        relay("notice", notice)
    return update, prompt, answer


async def _as_short_as_needed(
    tier: Tier, write: Callable[[], Prompt], purpose: str, relay: Delta
) -> tuple[Prompt, Answer]:
    """Ask the model, with a shorter prompt each time that it may have overflowed.

    Servers word an overflow in many ways, so any refusal of a long prompt may be one.
    """
    guesses: list[ModelError] = []
    while True:
        context_tokens = tier.context_tokens
        prompt = await asyncio.to_thread(write)
        try:
            answer = await tier.complete(prompt.request, purpose, relay)
        except ContextOverflowError:
            if tier.context_tokens == context_tokens:
                raise
        except ModelError as error:
            may_be_length = type(error) is RequestRefused and prompt.is_long
            if not may_be_length or len(guesses) == _MOST_GUESSES:
                if guesses:
                    tier.unshrink()
                raise
            guesses.append(error)
            tier.shrink(prompt.request.estimated_tokens * 2 // 3, is_certain=False)
        else:
            if guesses:
                relay("notice", f"{guesses[0].cause} {_SHORTENED}")
            return prompt, answer


def _wake_at(moment: float | None, run: Run, services: Services) -> None:
    with services.memory.record.write() as db:
        ledger.update(db, run.id, wake=moment)


def _no_tools_notice(state: TurnState, services: Services) -> str | None:
    """A notice that the model has no tools, the first time that it answers without."""
    tier, record = services.tier(state), services.memory.record
    if tier.is_local or services.has_tools(state):
        return None
    with record.write(durable=False) as db:
        if get_property(db, _TOLD_OF_TOOLS) == (name := tier.models[0].name):
            return None
        set_property(db, _TOLD_OF_TOOLS, name)
    return f"{name} {WITHOUT_TOOLS}"


def _journal(
    answer: Answer, prompt: Prompt, state: TurnState, run: Run, services: Services, erasures: int
) -> int | None:
    """Store the round and return its id, or None if something was erased since the prompt."""
    message = answer.as_message()
    if answer.tool_calls:
        tools = services.tools(state, run)
        # Before it is stored, so that the owner approves the very arguments that are sent.
        for call in message["tool_calls"]:
            call["function"] = tools.conform(call["function"])
    with services.memory.record.write() as db:
        if erasures_so_far(db) != erasures:
            return None
        return journal.add_round(db, run, message, tainted=prompt.tainted)


def _end_with(call: Call, said: str, state: TurnState, services: Services) -> TurnUpdate:
    """Reply with the result of the call that ended the task."""
    # Both texts were read after any erasure, so neither can hold what it removed.
    with services.memory.record.read() as db:
        state = {**state, "erasures": erasures_so_far(db)}
    status = "done" if call.ending == "done" else "blocked"
    return store_reply(services.memory.record, state, f"{said}{call.result}", status, tainted=False)
