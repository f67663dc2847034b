"""Writes a reply as the protocol's objects, whole or in chunks."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from ...agent import EverthreadError
from ...config.errors import InputError, ModelError, Veto
from ...models.chat import Usage

Delta = dict[str, str]
Output = Delta | list[Usage] | EverthreadError
"""A piece of the reply; then, last, what it cost or why it failed."""


@dataclass(frozen=True)
class Completion:
    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, text: str, costs: list[Usage]) -> dict[str, Any]:
        message = {"role": "assistant", "content": text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return self._object("chat.completion", [choice], usage=_usage(costs))

    async def chunks(self, outputs: AsyncIterator[Output], *, usage: bool) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for output in outputs:
            if isinstance(output, EverthreadError):
                yield json.dumps(failure(output)[1])
            elif isinstance(output, list):
                yield self._chunk({}, "stop")
                if usage:
                    yield json.dumps(
                        self._object("chat.completion.chunk", [], usage=_usage(output))
                    )
            elif output:
                yield self._chunk(output)
        yield "[DONE]"

    def _chunk(self, delta: Delta, finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return json.dumps(self._object("chat.completion.chunk", [choice]))

    def _object(self, kind: str, choices: list[Any], **more: Any) -> dict[str, Any]:
        return {**vars(self), "object": kind, "choices": choices, **more}


def failure(error: EverthreadError) -> tuple[int, dict[str, Any]]:
    """The HTTP status and the body."""
    theirs = isinstance(error, InputError | Veto)
    kind = "invalid_request_error" if theirs else "server_error"
    status = 400 if theirs else 502 if isinstance(error, ModelError) else 500
    return status, {"error": {"message": str(error), "type": kind, "param": None, "code": None}}


def _usage(costs: list[Usage]) -> dict[str, Any]:
    read = sum(each.input_tokens for each in costs)
    written = sum(each.output_tokens for each in costs)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in costs)},
    }
