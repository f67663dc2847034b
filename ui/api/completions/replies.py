"""Writes a reply as the protocol's objects, whole or in chunks, with no image that loads."""

import json
import re
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt

from ....agent import EverthreadError
from ....config.errors import ContextOverflowError, InputError, ModelError, Veto
from ....models.chat import Usage, Wire

_OPENING = re.compile(r"!(?=\[)|<(?=[A-Za-z])")
_OPENING_OR_ITS_START = re.compile(rf"{_OPENING.pattern}|[!<]\Z")
_LOADING_HTML = re.compile(
    r"(src|srcset|poster|data|background|style)\s*=|<(style|link|image|use|meta|feimage)\b", re.I
)
_ZERO_WIDTH_SPACE = "\u200b"

RESTARTED = "\n\n[The model broke off, and starts again.]\n\n"


@dataclass(frozen=True)
class Ending:
    """How a reply ended: what it cost, and any calls of the client's own tools."""

    costs: list[Usage]
    calls: list[Wire] = field(default_factory=list)
    truncated: bool = False

    @property
    def reason(self) -> str:
        if self.truncated:
            return "length"
        return "tool_calls" if self.calls else "stop"


Delta = dict[str, str]
Output = Delta | Ending | EverthreadError
"""A piece of the reply; then, last, how it ended or why it failed."""


@dataclass(frozen=True)
class Completion:
    """One response, which gives each of its chunks the same id."""

    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, text: str, ending: Ending) -> dict[str, Any]:
        message: Wire = {"role": "assistant", "content": text, "refusal": None}
        if ending.calls:
            message |= {"content": text or None, "tool_calls": ending.calls}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": ending.reason}
        return self._object("chat.completion", [choice], usage=_usage(ending.costs))

    async def chunks(self, outputs: AsyncIterator[Output], *, usage: bool) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for output in outputs:
            if isinstance(output, EverthreadError):
                yield json.dumps(failure(output)[1])
            elif isinstance(output, Ending):
                for index, call in enumerate(output.calls):
                    yield self._chunk({"tool_calls": [{"index": index, **call}]})
                yield self._chunk({}, output.reason)
                if usage:
                    yield json.dumps(
                        self._object("chat.completion.chunk", [], usage=_usage(output.costs))
                    )
            elif output:
                yield self._chunk(output)
        yield "[DONE]"

    def _chunk(self, delta: Wire, finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return json.dumps(self._object("chat.completion.chunk", [choice]))

    def _object(self, kind: str, choices: list[Any], **more: Any) -> dict[str, Any]:
        return {**vars(self), "object": kind, "choices": choices, **more}


def failure(error: EverthreadError) -> tuple[int, dict[str, Any]]:
    """The HTTP status and the body."""
    # By this code a coding agent knows to shorten its history.
    code = "context_length_exceeded" if isinstance(error, ContextOverflowError) else None
    if code or isinstance(error, InputError | Veto):
        status, kind = 400, "invalid_request_error"
    else:
        status, kind = 502 if isinstance(error, ModelError) else 500, "server_error"
    return status, {"error": {"message": str(error), "type": kind, "param": None, "code": code}}


def _usage(costs: list[Usage]) -> dict[str, Any]:
    read = sum(each.input_tokens for each in costs)
    written = sum(each.output_tokens for each in costs)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in costs)},
    }


class ImageGuard:
    """Keeps a client from loading an address that the model wrote, which could carry data out.

    It passes a text on piece by piece. From the first thing that could open an image it waits for
    the end, since only the whole text shows whether that is code or an image.
    """

    def __init__(self) -> None:
        self._sent: list[str] = []
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        opening = _OPENING_OR_ITS_START.search(text)
        end = opening.start() if opening else len(text)
        ready, self._held = text[:end], text[end:]
        self._sent.append(ready)
        return ready

    def finish(self) -> str:
        """The rest. If the text would load anything, its images are links and its tags are text."""
        if self._held and _loads_anything("".join(self._sent) + self._held):
            return _OPENING.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", self._held)
        return self._held


def _loads_anything(text: str) -> bool:
    # With tables and without, since clients differ and a table's cells end a code span.
    blocks = (*MarkdownIt().parse(text), *MarkdownIt().enable("table").parse(text))
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    return any(
        token.type == "image"
        or (token.type.startswith("html") and _LOADING_HTML.search(token.content))
        for token in tokens
    )
