"""Chat Completions, which most servers speak, each with fields of its own for reasoning.

ChatOpenAI leaves those fields out in both directions. So it is given a client that puts them back
on the messages which it has converted, and that notes them in the chunks before it reads those.
"""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import openai
from langchain_core.messages import AIMessageChunk

from ...config.errors import OutOfCredit
from ...config.models import Endpoint
from ..caching import Marks, anthropic_marks, is_recent_gpt, openai_marks, with_marks
from ..chat import Answer, Delta, Request, Wire
from ..providers import PROVIDERS, provider_of
from ..remote import Kept, new_call_id
from .openai_family import OpenAIFamilyModel, mended

_REASONING_TEXT = ("reasoning_content", "reasoning")
_STREAMED_DETAILS = ("text", "summary", "data")


class ChatCompletionsModel(OpenAIFamilyModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self.binds_reasoning = "claude" in name.lower()
        wanted = self.binds_reasoning if endpoint.cache_markers is None else endpoint.cache_markers
        self.has_long_cache = wanted and not self.has_breakpoints
        self._limits_reply = endpoint.max_tokens or provider_of(endpoint) is PROVIDERS["openrouter"]
        self._client = self.new_client(
            _Completions(self.sdk), use_responses_api=False, stream_usage=True
        )

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        """With no limit, a gateway may want credit for the longest reply the model can give."""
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
        """A server that wants its reasoning back wants the field even where another model spoke."""
        is_wanted = provider_of(self.endpoint) is PROVIDERS["deepseek"] or (
            self.name.lower().startswith("deepseek-")
            or any("reasoning_content" in each for each in messages)
        )
        if not is_wanted:
            return messages
        blank = {"reasoning_content": ""}
        return [blank | each if each["role"] == "assistant" else each for each in messages]


@dataclass
class _Exchange:
    """The fields of one request and its answer that LangChain does not carry."""

    messages: list[Wire]
    marks: Marks
    cost: float | None = None
    _thought: str = ""
    _reasoning: dict[str, list[str]] = field(default_factory=dict)
    _details: list[Wire] = field(default_factory=list)
    _calls: list[Wire] = field(default_factory=list)

    def outgoing(self, converted: list[Wire]) -> list[Wire]:
        for message, stored in zip(converted, self.messages, strict=True):
            own = (*_REASONING_TEXT, "reasoning_details")
            message |= {key: stored[key] for key in own if key in stored}
            calls = zip(message.get("tool_calls", ()), stored.get("tool_calls", ()), strict=True)
            for call, made in calls:
                if "extra_content" in made:
                    call["extra_content"] = made["extra_content"]
            if message["content"] is None:  # Some chat templates fail on null.
                message["content"] = ""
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
        plain = {
            "content": self._text_in(delta.get("content") or delta.get("refusal") or ""),
            "tool_calls": [self._numbered(piece) for piece in delta.get("tool_calls") or ()],
        }
        return {**chunk, "choices": [{**choice, "delta": plain}]}

    def take_thought(self) -> str:
        thought, self._thought = self._thought, ""
        return thought

    def kept(self) -> Kept:
        message: Wire = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        if self._details:
            message["reasoning_details"] = self._details
        return Kept(message, {call["id"]: call["kept"] for call in self._calls})

    def _text_in(self, content: str | list[Wire]) -> str:
        """Mistral's reasoning models stream lists of parts."""
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)

    def _add_detail(self, piece: Wire) -> None:
        """OpenRouter streams a block in fragments, and its signature holds only for the whole."""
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
        function, given = piece.get("function") or {}, piece.get("id")
        at_index = (call for call in reversed(self._calls) if call["index"] == piece.get("index"))
        call = next(at_index, None)
        if call and (given in (None, "", call["given"]) and not _begins_anew(call, function)):
            call_id, name = None, None if call["name"] else function.get("name")
        else:
            is_taken = any(each["id"] == given for each in self._calls)
            call_id, name = given if given and not is_taken else new_call_id(), function.get("name")
            call = {"index": piece.get("index"), "given": given, "id": call_id, "kept": {}}
            call |= {"number": len(self._calls), "name": None, "arguments": ""}
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call["name"], call["arguments"] = call["name"] or name, call["arguments"] + arguments
        if piece.get("extra_content"):
            call["kept"]["extra_content"] = piece["extra_content"]
        function = {"name": name, "arguments": arguments}
        return {"index": call["number"], "id": call_id, "function": function}


def _begins_anew(call: Wire, function: Wire) -> bool:
    """Whether a piece that names a tool is another call, since a few servers repeat the name."""
    if not (function.get("name") and call["name"]):
        return False
    if function["name"] != call["name"]:
        return True
    try:
        json.loads(call["arguments"])
    except ValueError:
        return False
    return bool(function.get("arguments")) or not call["given"]


class _Completions:
    """The client that ChatOpenAI sends its requests through."""

    def __init__(self, sdk: openai.AsyncOpenAI) -> None:
        self._sdk = sdk

    async def create(
        self, *, exchange: _Exchange, messages: list[Wire], extra_body: Wire, **options: Any
    ) -> Any:
        body = {"messages": exchange.outgoing(messages), **extra_body}
        if tools := options.pop("tools", None):
            body["tools"] = tools
        # In `extra_body`, the SDK does not walk through every message and tool checking its type.
        stream = await self._sdk.chat.completions.create(messages=[], extra_body=body, **options)
        return mended(stream, lambda chunk: exchange.incoming(chunk.to_dict(warnings=False)))
