"""What a chat model is asked and what it answers, whichever model it is.

Messages are kept in the wire format of the Chat Completions API. A long history is then encoded
once, not on every turn, and fields that only some providers know pass through untouched.
"""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from ..config.errors import ModelError
from .tokens import count_tokens

Wire = dict[str, Any]
Delta = Callable[[Literal["text", "reasoning", "restart"], str], None]
"""Told each piece of a reply. After `restart`, whose text is the cause, the reply starts over."""

IMAGE_TOKENS = 1_600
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
    """Reasoning that the provider wants back together with the tool calls."""
    truncated: bool = False
    usage: Usage | None = None

    def as_tool_round(self) -> Wire:
        """The assistant message that must come before the calls' results."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _valid_json(call.arguments)},
                **call.extra,
            }
            for call in self.tool_calls
        ]
        message = {"role": "assistant", "content": self.text, "tool_calls": calls}
        return {**message, **self.extra, "model": self.model}


def _valid_json(arguments: str) -> str:
    """Servers reject a history with broken arguments, even when their own model wrote them."""
    try:
        read = json.loads(arguments)
    except (ValueError, RecursionError):
        return BROKEN_ARGUMENTS
    if read in (None, "", []):  # How some models write that there are none.
        return "{}"
    return arguments if isinstance(read, dict) else BROKEN_ARGUMENTS


class TransientModelError(ModelError):
    """The same request may work if it is sent again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ChatModel(Protocol):
    name: str
    context_tokens: int
    retries: int
    has_tools: bool

    async def complete(self, request: Request, on_delta: Delta) -> Answer: ...

    async def close(self) -> None: ...
