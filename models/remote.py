"""A model on an OpenAI-compatible server, through langchain-openai."""

import asyncio
import re
import secrets
from contextlib import aclosing
from typing import Any

import openai
from langchain_core import exceptions as langchain_errors
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from langsmith import tracing_context
from pydantic import SecretStr

from ..config.errors import ContextOverflowError, ModelError, one_line
from ..config.settings import Endpoint
from .chat import Answer, Delta, Request, ToolCall, TransientModelError, Usage, Wire
from .providers import OPENAI_URL
from .thinking import ThinkingSplitter

_DEFAULT_CONTEXT = 128_000
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|prompt is too long|too many tokens"
    r"|token count .*exceeds|input is too long",
    re.IGNORECASE,
)


class _Client(ChatOpenAI):
    """ChatOpenAI drops reasoning and thought signatures both ways; this passes them through."""

    def _get_request_payload(self, input_: Any, *, stop: Any = None, **kwargs: Any) -> Wire:
        messages = kwargs.pop("wire_messages")
        payload = super()._get_request_payload([], stop=stop, **kwargs)
        # In `extra_body`, the SDK does not walk through every message checking its type.
        return {**payload, "extra_body": {"messages": messages}}

    def _convert_chunk_to_generation_chunk(
        self, chunk: Wire, default_chunk_class: type, base_generation_info: Wire | None
    ) -> ChatGenerationChunk | None:
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        plain = {**choice, "delta": {"content": delta.get("content") or delta.get("refusal")}}
        generation = super()._convert_chunk_to_generation_chunk(
            {**chunk, "choices": [plain]}, default_chunk_class, base_generation_info
        )
        if generation:
            generation.message.additional_kwargs["delta"] = delta
        return generation


class RemoteModel:
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.name, self.retries, self.has_tools = name, endpoint.retries, endpoint.tools
        self._url = endpoint.base_url or OPENAI_URL
        self._key = endpoint.api_key.get_secret_value() if endpoint.api_key else ""
        self._timeout = endpoint.timeout_seconds
        self._markers = endpoint.cache_markers
        if self._markers is None:  # Claude caches only what is marked; others cache unasked.
            self._markers = "claude" in name.lower()
        self._client = _Client(
            model=name,
            base_url=self._url,
            api_key=SecretStr(self._key or "none"),
            temperature=endpoint.temperature,
            timeout=self._timeout,
            # Its `wait_for`, on Python 3.11, swallows a stop that arrives with a chunk.
            stream_chunk_timeout=None,
            max_retries=0,
            stream_usage=True,
            use_responses_api=False,
            require_finish_signal=True,
            # The default client is shared by the process, and so across event loops.
            http_async_client=openai.DefaultAsyncHttpxClient(),
        )
        known = (self._client.profile or {}).get("max_input_tokens")
        self.context_tokens = endpoint.context_tokens or known or _DEFAULT_CONTEXT

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        options: Wire = {"wire_messages": self._messages(request)}
        if request.tools and self.has_tools:
            options["tools"] = list(request.tools)
            if not request.may_call_tools:
                options["tool_choice"] = "none"
        reply = _Reply(self.name, on_delta)
        stream: Any = self._client.astream([], **options)
        try:
            with tracing_context(enabled=False):  # Whatever LANGSMITH_TRACING says.
                async with aclosing(stream), asyncio.timeout(self._timeout) as silence:
                    async for chunk in stream:
                        silence.reschedule(asyncio.get_running_loop().time() + self._timeout)
                        reply.add(chunk)
        except Exception as error:
            raise self._explain(error) from error
        return reply.finish()

    async def close(self) -> None:
        await self._client.root_async_client.close()

    def _messages(self, request: Request) -> list[Wire]:
        messages = [
            self._own_round(message) if "model" in message else message
            for message in request.messages
        ]
        if self._markers:
            for index in {0, max(request.stable_messages - 1, 0)}:
                if said := messages[index]["content"]:
                    *parts, last = (
                        [{"type": "text", "text": said}] if isinstance(said, str) else said
                    )
                    parts.append({**last, "cache_control": {"type": "ephemeral"}})
                    messages[index] = {**messages[index], "content": parts}
        if not self.has_tools:
            return [
                each for each in messages if each["role"] != "tool" and "tool_calls" not in each
            ]
        return messages

    def _own_round(self, message: Wire) -> Wire:
        """One provider's private fields are an error to another."""
        if message["model"] == self.name:
            return {key: value for key, value in message.items() if key != "model"}
        calls = [{key: c[key] for key in ("id", "type", "function")} for c in message["tool_calls"]]
        return {"role": "assistant", "content": message["content"], "tool_calls": calls}

    def _explain(self, error: Exception) -> ModelError:
        where = f"{self.name} at {re.sub(r'//[^/]*@', '//', self._url)}"
        body = getattr(error, "body", None)
        said = str(body.get("message", body) if isinstance(body, dict) else body or error)
        said = one_line(said.replace(self._key, "…") if len(self._key) > 6 else said, 200).rstrip(
            "."
        )
        status = getattr(error, "status_code", None)
        if status not in (401, 403, 429) and (
            isinstance(error, langchain_errors.ContextOverflowError)
            or status == 413
            or _OVERFLOW.search(str(error))
        ):
            return ContextOverflowError(
                f"{where} has a smaller context than this request. Set model.context_tokens."
            )
        if isinstance(error, openai.APITimeoutError | TimeoutError):
            return TransientModelError(f"{where} did not answer within {self._timeout:g} seconds.")
        if isinstance(error, openai.APIConnectionError):
            return TransientModelError(f"{where} cannot be reached. Is the server running?")
        if status in (401, 403):
            return ModelError(f"{where} refused the API key ({status}). Run `everthread setup`.")
        if not isinstance(error, openai.APIStatusError):
            return TransientModelError(f"{where} broke off its reply: {said}.")
        message = f"{where} answered {status}: {said}."
        if error.status_code >= 500 or (
            status in (408, 409, 429) and error.code != "insufficient_quota"
        ):
            wait = error.response.headers.get("retry-after", "")
            return TransientModelError(message, float(wait) if wait.isdecimal() else None)
        return ModelError(message)


class _Reply:
    """Puts an answer together from the chunks of a stream."""

    def __init__(self, model: str, on_delta: Delta) -> None:
        self._model, self._on_delta = model, on_delta
        self._text = ThinkingSplitter(on_delta)
        self._calls: list[Wire] = []
        self._extra: Wire = {}
        self._usage: Usage | None = None
        self._truncated = False

    def add(self, chunk: Any) -> None:
        delta = chunk.additional_kwargs.pop("delta", {})
        if key := next((k for k in ("reasoning_content", "reasoning") if delta.get(k)), None):
            self._extra[key] = self._extra.get(key, "") + delta[key]
            self._on_delta("reasoning", delta[key])
        if details := delta.get("reasoning_details"):
            self._extra.setdefault("reasoning_details", []).extend(details)
        for call in delta.get("tool_calls") or ():
            self._add_to_call(call)
        self._text.feed(chunk.text)
        self._truncated |= chunk.response_metadata.get("finish_reason") == "length"
        if (counts := chunk.usage_metadata) and counts["input_tokens"]:
            cached = counts.get("input_token_details", {}).get("cache_read") or 0
            self._usage = Usage(
                self._model, counts["input_tokens"], counts["output_tokens"], cached
            )

    def _add_to_call(self, piece: Wire) -> None:
        # Gemini gives every call the same index, or none, and tells them apart by id.
        same = (
            call
            for call in reversed(self._calls)
            if call["index"] == piece.get("index") and (piece.get("id") or call["id"]) == call["id"]
        )
        call = next(same, None)
        if call is None:
            call = {"index": piece.get("index"), "name": "", "arguments": "", "extra": {}}
            call["id"] = piece.get("id") or f"call_{secrets.token_hex(6)}"
            self._calls.append(call)
        function = piece.get("function") or {}
        call["name"] = function.get("name") or call["name"]
        call["arguments"] += function.get("arguments") or ""
        if piece.get("extra_content"):
            call["extra"]["extra_content"] = piece["extra_content"]

    def finish(self) -> Answer:
        calls = [
            ToolCall(c["id"], c["name"], c["arguments"] or "{}", c["extra"]) for c in self._calls
        ]
        return Answer(
            self._model, self._text.finish(), calls, self._extra, self._truncated, self._usage
        )
