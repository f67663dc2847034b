"""Chat Completions, which most servers speak, each with fields of its own for reasoning.

ChatOpenAI leaves those fields out in both directions. So it is given a client that puts them back
on the messages which it has converted, and that notes them in the chunks before it reads those.
"""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from ...config.errors import OutOfCredit
from ...config.models import Endpoint
from ..caching import Marks, anthropic_marks, is_recent_gpt, openai_marks, with_marks
from ..chat import Answer, Delta, Request, Wire
from ..providers import PROVIDERS, provider_of
from ..remote import Kept, new_call_id
from .openai_family import OpenAIFamilyModel, patched

_REASONING_TEXT = ("reasoning_content", "reasoning")
_STREAMED_DETAILS = ("text", "summary", "data")


class ChatCompletionsModel(OpenAIFamilyModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self.binds_reasoning = "claude" in name.lower()
        wanted = self.binds_reasoning if endpoint.cache_markers is None else endpoint.cache_markers
        self.has_long_cache = wanted and not self.has_breakpoints
        self._limits_reply = endpoint.max_tokens or provider_of(endpoint) is PROVIDERS["openrouter"]
        self._client = self.new_client(self._send, use_responses_api=False, stream_usage=True)

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        """Ask again with a length limit if a gateway wants credit for the longest reply."""
        try:
            return await super().complete(request, on_delta)
        except OutOfCredit:
            if self._limits_reply:
                raise
        self._limits_reply = True
        return await super().complete(request, on_delta)

    async def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        exchange = _Exchange(self._with_reasoning(messages), self._marks(request))
        stream: Any = self._client.astream(
            self.as_langchain(messages),
            exchange=exchange,
            extra_body=self._body(request),
            **self.tool_options(request),
        )
        async with aclosing(stream):
            async for chunk in stream:
                if thought := exchange.take_thought():
                    yield AIMessageChunk(
                        content="", additional_kwargs={"reasoning_content": thought}
                    )
                yield chunk
        noted = {"kept": exchange.kept(), "cost": exchange.cost}
        yield AIMessageChunk(content="", additional_kwargs=noted)

    def keep(self, answer: AIMessageChunk) -> Kept:
        return answer.additional_kwargs["kept"]

    def restore(self, stored: Wire, message: AIMessage) -> None:
        # LangChain looks for audio in each character of a reply, so `outgoing` adds the text.
        if isinstance(stored["content"], str):
            message.content = ""

    async def _send(
        self, *, exchange: "_Exchange", messages: list[Wire], extra_body: Wire, **options: Any
    ) -> Any:
        body = {"messages": exchange.outgoing(messages), **extra_body}
        if tools := options.pop("tools", None):
            body["tools"] = tools
        # In `extra_body`, the SDK does not walk through every message and tool checking its type.
        stream = await self.sdk.chat.completions.create(messages=[], extra_body=body, **options)
        return patched(stream, lambda chunk: exchange.incoming(chunk.to_dict(warnings=False)))

    def _body(self, request: Request) -> Wire:
        body: Wire = {}
        if self._limits_reply:
            is_openai = provider_of(self.endpoint) is PROVIDERS["openai"] or self._client.profile
            body["max_completion_tokens" if is_openai else "max_tokens"] = self.reply_tokens
        if self.endpoint.reasoning_effort:
            body["reasoning_effort"] = self.endpoint.reasoning_effort
        elif request.tools and is_recent_gpt(self.name):
            body["reasoning_effort"] = "none"  # On this protocol they take tools no other way.
        if self.has_breakpoints:
            body["prompt_cache_options"] = {"mode": "explicit"}
        return body | self.endpoint.extra_body

    def _marks(self, request: Request) -> Marks:
        if self.has_long_cache:
            return anthropic_marks(request, keep_long=self.endpoint.cache_lifetime == "long")
        return openai_marks(request) if self.has_breakpoints else {}

    def _with_reasoning(self, messages: list[Wire]) -> list[Wire]:
        """The messages, with reasoning on every answer if the server wants it back at all."""
        is_wanted = provider_of(self.endpoint) is PROVIDERS["deepseek"] or (
            self.name.lower().startswith("deepseek-")
            or any("reasoning_content" in each for each in messages)
        )
        if not is_wanted:
            return messages
        blank = {"reasoning_content": ""}
        return [blank | each if each["role"] == "assistant" else each for each in messages]


@dataclass
class _StreamedCall:
    """A tool call whose pieces are arriving."""

    number: int
    id: str
    server_index: int | None
    server_id: str | None
    name: str | None = None
    arguments: str = ""
    kept: Wire = field(default_factory=dict)

    def is_continued_by(self, server_id: str | None, function: Wire) -> bool:
        """Whether a piece is more of this call. A few servers repeat the name in each piece."""
        if server_id and server_id != self.server_id:
            return False
        if not (function.get("name") and self.name):
            return True
        if function["name"] != self.name:
            return False
        try:
            json.loads(self.arguments)
        except ValueError:
            return True
        return bool(self.server_id) and not function.get("arguments")


@dataclass
class _Exchange:
    """The fields of one request and its answer that LangChain does not carry."""

    messages: list[Wire]
    marks: Marks
    cost: float | None = None
    _thought: str = ""
    _reasoning: dict[str, list[str]] = field(default_factory=dict)
    _details: list[Wire] = field(default_factory=list)
    _calls: list[_StreamedCall] = field(default_factory=list)

    def outgoing(self, converted: list[Wire]) -> list[Wire]:
        for message, stored in zip(converted, self.messages, strict=True):
            own = (*_REASONING_TEXT, "reasoning_details")
            message |= {key: stored[key] for key in own if key in stored}
            calls = zip(message.get("tool_calls", ()), stored.get("tool_calls", ()), strict=True)
            for call, made in calls:
                if "extra_content" in made:
                    call["extra_content"] = made["extra_content"]
            # Some chat templates fail on null.
            message["content"] = message["content"] or stored["content"] or ""
        return with_marks(converted, self.marks)

    def incoming(self, chunk: Wire) -> Wire:
        """Notes those fields, and gives the chunk in the form that LangChain expects."""
        if isinstance(cost := (chunk.get("usage") or {}).get("cost"), int | float):
            self.cost = cost
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        if key := next((key for key in _REASONING_TEXT if delta.get(key)), None):
            self._reasoning.setdefault(key, []).append(delta[key])
            self._thought += delta[key]
        for piece in delta.get("reasoning_details") or ():
            self._add_detail(piece)
        text = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(text, str):  # Mistral's reasoning models stream lists of parts.
            text = "".join(part.get("text", "") for part in text)
        calls = [self._numbered(piece) for piece in delta.get("tool_calls") or ()]
        return {**chunk, "choices": [{**choice, "delta": {"content": text, "tool_calls": calls}}]}

    def take_thought(self) -> str:
        thought, self._thought = self._thought, ""
        return thought

    def kept(self) -> Kept:
        message: Wire = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        if self._details:
            message["reasoning_details"] = self._details
        return Kept(message, {call.id: call.kept for call in self._calls})

    def _add_detail(self, piece: Wire) -> None:
        """Join OpenRouter's fragments of a block, whose signature holds only for the whole."""
        same = ("index", "type")
        last = self._details[-1] if self._details else None
        if (
            not last
            or any(last.get(key) != piece.get(key) for key in same)
            or (piece.get("id") and last.get("id") not in (None, piece["id"]))
        ):
            self._details.append({key: each for key, each in piece.items() if each is not None})
            return
        for key, value in piece.items():
            if value:
                last[key] = last.get(key, "") + value if key in _STREAMED_DETAILS else value

    def _numbered(self, piece: Wire) -> Wire:
        """A piece of a call, with an index and an id that are that call's alone.

        Some servers give every call the same index, or none, and some leave the ids empty.
        """
        function, index, given = piece.get("function") or {}, piece.get("index"), piece.get("id")
        call = next((each for each in reversed(self._calls) if each.server_index == index), None)
        new_id = None
        if not (call and call.is_continued_by(given, function)):
            is_free = all(each.id != given for each in self._calls)
            new_id = given if given and is_free else new_call_id()
            call = _StreamedCall(len(self._calls), new_id, index, given)
            self._calls.append(call)
        name, arguments = None, function.get("arguments") or ""
        if not call.name:
            name = call.name = function.get("name")
        call.arguments += arguments
        if piece.get("extra_content"):
            call.kept["extra_content"] = piece["extra_content"]
        function = {"name": name, "arguments": arguments}
        return {"index": call.number, "id": new_id, "function": function}
