"""What a chat model is asked and what it answers, whichever model it is.

Messages have one neutral form, which is stored too: `role`, `content`, `tool_calls` and
`tool_call_id` as in the Chat Completions API. An answer also names the `api` and `model` that wrote
it. Its other fields are that model's reasoning and signatures, which no other model is sent.
"""

import base64
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from ..config.errors import ModelError
from .tokens import count_tokens

Wire = dict[str, Any]
DeltaKind = Literal["text", "reasoning", "restart", "notice", "delay"]
Delta = Callable[[DeltaKind, str], None]
"""Told each piece of a reply. After `restart`, whose text is the cause, the reply starts over.

A `notice` tells the owner why they are waiting.
"""

IMAGE_TOKENS = 1_600
WITHOUT_TOOLS = (
    "has no tools, so reminders, the web, the sandbox, MCP servers and changes to memory from the "
    "chat are off. Chat and recall work."
)
BROKEN_ARGUMENTS = '{"not_valid_json": true}'


def image_part(path: Path) -> Wire:
    """A JPEG or PNG file as one part of a message's content."""
    kind = "png" if path.suffix == ".png" else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def ignore_delta(kind: str, text: str) -> None:
    """For callers that want only the finished answer."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Wire]
    tools: Sequence[Wire] = ()
    may_call_tools: bool = True
    stable_messages: int = 0
    """How many of the messages the next request is expected to start with."""
    tokens: int | None = None
    needs_images: bool = False
    """If not, a model that refuses the images is asked again without them."""
    may_be_empty: bool = False
    """Whether no reply at all is an answer, and not a fault to try again."""

    @property
    def images(self) -> int:
        parted = (each["content"] for each in self.messages if _has_parts(each))
        return sum(part["type"] == "image_url" for parts in parted for part in parts)

    @property
    def estimated_tokens(self) -> int:
        if self.tokens:
            return self.tokens
        text = json.dumps(self.without_images().messages, ensure_ascii=False)
        return count_tokens(text) + self.images * IMAGE_TOKENS

    def without_images(self) -> "Request":
        messages = [
            {**each, "content": "\n".join(p["text"] for p in each["content"] if "text" in p)}
            if _has_parts(each)
            else each
            for each in self.messages
        ]
        return replace(self, messages=messages)

    def without_tools(self) -> "Request":
        """The request for a model with no tools. This turn's results join the message."""
        messages: list[Wire] = []
        stable = 0
        for place, each in enumerate(self.messages):
            is_stable = place < self.stable_messages
            if each["role"] == "tool" and not is_stable:
                messages[-1] = _with_text(messages[-1], f"A tool gave you:\n{each['content']}")
            elif each["role"] != "tool" and "tool_calls" not in each:
                messages.append(each)
                if is_stable:
                    stable += 1
        return replace(self, messages=messages, tools=(), stable_messages=stable)


def _with_text(message: Wire, text: str) -> Wire:
    if _has_parts(message):
        return {**message, "content": [*message["content"], {"type": "text", "text": text}]}
    return {**message, "content": f"{message['content']}\n\n{text}"}


def without_reasoning(message: Wire) -> Wire:
    """A stored answer as any model can read it."""
    plain = {"role": "assistant", "content": message["content"]}
    if calls := message.get("tool_calls"):
        plain["tool_calls"] = [{key: c[key] for key in ("id", "type", "function")} for c in calls]
    return plain


def without_signatures(message: Wire) -> Wire:
    """A stored answer as later turns send it.

    They rewrite the turn that it was part of, so what was signed no longer holds. DeepSeek still
    wants its plain reasoning back.
    """
    lasting = {key: message[key] for key in ("api", "model", "reasoning_content") if key in message}
    return without_reasoning(message) | lasting


def _has_parts(message: Wire) -> bool:
    return isinstance(message.get("content"), list)


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    reported: bool = True
    """False if the provider gave no counts, and these are estimates."""
    written_tokens: int = 0
    """Of the input, how many were written to the provider's cache."""
    cost: float | None = None
    """In US dollars. None if the model's prices are not known."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, valid or not."""
    extra: Wire = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    model: str
    text: str
    tool_calls: Sequence[ToolCall] = ()
    extra: Wire = field(default_factory=dict)
    """The protocol, and the reasoning that the provider wants back."""
    truncated: bool = False
    usage: Usage | None = None

    def estimated_usage(self, request: Request) -> Usage:
        """The usage by our own count, for a provider that gives none."""
        written = self.text + "".join(call.arguments for call in self.tool_calls)
        return Usage(self.model, request.estimated_tokens, count_tokens(written), reported=False)

    def as_message(self) -> Wire:
        """The answer in the stored form."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _valid_json(call.arguments)},
                **call.extra,
            }
            for call in self.tool_calls
        ]
        message = {"role": "assistant", "content": self.text, **self.extra, "model": self.model}
        return {**message, "tool_calls": calls} if calls else message


def _valid_json(arguments: str) -> str:
    """The arguments, or a stand-in: servers reject a history that holds broken ones."""
    try:
        read = json.loads(arguments)
    except (ValueError, RecursionError):
        return BROKEN_ARGUMENTS
    if read in (None, "", []):  # How some models write that there are none.
        return "{}"
    return arguments if isinstance(read, dict) else BROKEN_ARGUMENTS


class TransientModelError(ModelError):
    """The same request may work if it is sent again."""

    def __init__(self, cause: str, advice: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(cause, advice)
        self.retry_after = retry_after


class ModelTimeout(TransientModelError):
    """The server stayed silent for too long."""


class ChatModel(Protocol):
    name: str
    context_tokens: int
    retries: int
    has_tools: bool

    async def prepare(self) -> None: ...

    async def complete(self, request: Request, on_delta: Delta) -> Answer: ...

    async def close(self) -> None: ...


@dataclass
class Charge:
    usage: Usage | None = None
    """What the request took. A request that leaves it unset has cost nothing."""


class Meter(Protocol):
    """Every paid request is made inside a `spending` block, which may refuse it."""

    def spending(self, purpose: str, estimate: Usage) -> AbstractAsyncContextManager[Charge]: ...
