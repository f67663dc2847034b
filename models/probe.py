"""Proves a model with a real round: a tool call, its result, and an answer."""

import secrets
from dataclasses import dataclass
from typing import Literal

from ..config.errors import ModelError, ModelNotFound, RequestRefused
from ..config.models import Endpoint
from .chat import WITHOUT_TOOLS, ChatModel, Request, TransientModelError, Wire, ignore_delta
from .registry import remote_model
from .remote import DEFAULT_CONTEXT
from .retrying import RetryingModel

ToolUse = Literal["proved", "unproved", "refused", "off"]
"""`refused` by the server though the settings ask for tools, or `off` and so not tried."""

_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up_locker",
        "description": "Gives the number of a person's locker.",
        "parameters": {
            "type": "object",
            "properties": {"person": {"type": "string"}},
            "required": ["person"],
        },
    },
}
_OPENING: list[Wire] = [
    {"role": "system", "content": "You are an assistant. Answer in one short sentence."},
    {"role": "user", "content": "Which locker is Ada's? Call look_up_locker to find out."},
]
_NOTES = {
    "proved": "It called a tool and answered from the result.",
    "unproved": (
        "It accepts tools, but did not use one when asked, so reminders, the web and other "
        "abilities may not work. Chat and recall do."
    ),
}


@dataclass(frozen=True)
class ProbeResult:
    tools: ToolUse
    context_tokens: int
    is_context_assumed: bool

    @property
    def size(self) -> str:
        if self.is_context_assumed:
            return (
                f"Its server gives no context size, so {self.context_tokens:,} tokens are assumed; "
                "model.context_tokens corrects that."
            )
        return f"Its context is {self.context_tokens:,} tokens."

    @property
    def has_tools(self) -> bool:
        return self.tools in ("proved", "unproved")

    @property
    def note(self) -> str:
        return _NOTES.get(self.tools, f"It {WITHOUT_TOOLS}")


async def probe_model(endpoint: Endpoint) -> ProbeResult:
    """Try the model, with tools if it has them. Raises ModelError unless it can at least chat."""
    model = remote_model(endpoint.model_copy(update={"retries": min(endpoint.retries, 1)}))
    try:
        await model.prepare()
        is_assumed = not endpoint.context_tokens and model.context_tokens == DEFAULT_CONTEXT
        return ProbeResult(await _tool_use(model), model.context_tokens, is_assumed)
    finally:
        await model.close()


async def _tool_use(model: ChatModel) -> ToolUse:
    asking = RetryingModel(model)

    async def ask(messages: list[Wire], *tools: Wire) -> Wire:
        return (await asking.complete(Request(messages, tools), ignore_delta)).as_message()

    refusal: ModelError | None = None
    if model.has_tools:
        try:
            first = await ask(_OPENING, _TOOL)
        except (RequestRefused, ModelNotFound, TransientModelError) as error:
            refusal = error
        else:
            if not (calls := first.get("tool_calls")):
                return "unproved"
            number = str(secrets.randbelow(900) + 100)
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": f"Locker {number}."}
                for call in calls
            ]
            last = await ask([*_OPENING, first, *results], _TOOL)
            return "proved" if number in last["content"] else "unproved"
    if refusal and getattr(refusal, "retry_after", None):
        raise refusal
    await ask([{"role": "user", "content": "Say OK."}])
    if not refusal:
        return "off"
    # A server that failed may have been unwell just then, so that is no proof against tools.
    return "unproved" if isinstance(refusal, TransientModelError) else "refused"
