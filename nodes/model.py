"""Calls the model."""

import asyncio
from typing import Literal

from langgraph.runtime import Runtime

from ..config.errors import ContextOverflowError
from ..memory.compression import slide
from ..memory.usage import CHAT
from ..models.chat import Answer
from .compress import make_room
from .events import Notice, Reasoning, Restarted, Text
from .prompt import Prompt, build_prompt
from .services import Services
from .state import TurnState, TurnUpdate

_OUT_OF_CALLS = "I ran out of tool calls before I had an answer. Ask again and I will go on."


async def model(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Stream the model's answer. It is either calls for `tools`, or the reply, which is stored."""
    services, rounds = runtime.context, state.get("messages", [])
    said = "".join(f"{each['content']}\n\n" for each in rounds if each.get("content"))

    def relay(kind: Literal["text", "reasoning", "restart"], text: str) -> None:
        event = Text(text) if kind == "text" else Reasoning(text)
        runtime.stream_writer(Restarted(text, said) if kind == "restart" else event)

    update: TurnUpdate = {}
    while True:
        context_tokens = services.models.main.context_tokens
        prompt = await asyncio.to_thread(_fitted_prompt, state, services, update)
        try:
            answer = await services.models.main.complete(prompt.request, CHAT, relay)
            break
        except ContextOverflowError:
            if services.models.main.context_tokens == context_tokens:
                raise
    await asyncio.to_thread(_trace, state, services, prompt, answer)
    if answer.tool_calls and prompt.request.may_call_tools:
        if answer.text:
            relay("text", "\n\n")
        return {**update, "messages": [*rounds, answer.as_tool_round()]}
    if answer.truncated:
        runtime.stream_writer(Notice("The reply was cut off at the model's length limit."))
    if not answer.text:
        relay("text", _OUT_OF_CALLS)
    reply = said + (answer.text or _OUT_OF_CALLS)
    return {**update, **await asyncio.to_thread(services.reply, state, reply)}


def _fitted_prompt(state: TurnState, services: Services, update: TurnUpdate) -> Prompt:
    """Makes room if the topology has no `compress`, or the context proved smaller than assumed."""
    update.update(make_room(state, services, services.compressor if state["log"] else slide))
    return build_prompt({**state, **update}, services)


def _trace(state: TurnState, services: Services, prompt: Prompt, answer: Answer) -> None:
    assert answer.usage
    services.memory.traces.add(
        state["thread"],
        state["message"],
        prompt.sections,
        answer.usage,
        state.get("failed_arms", []),
    )
