"""A chat model on a server. Each protocol subclasses it, around LangChain's package for it."""

import asyncio
import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langchain_core.messages.ai import add_ai_message_chunks
from langsmith import tracing_context

from ..config.errors import ModelError, ReplyWithheld
from ..config.models import Endpoint
from .caching import round_ends
from .catalog import ModelInfo, is_on_this_machine
from .chat import (
    Answer,
    Delta,
    Request,
    ToolCall,
    TransientModelError,
    Usage,
    Wire,
    without_reasoning,
    without_signatures,
)
from .failures import explain, server_name
from .providers import api_of, cost_of, provider_of, url_of
from .think_tags import ThinkingSplitter

DEFAULT_CONTEXT = 128_000
_REPLY_TOKENS = 16_000
# A model may think in silence for minutes, and a CPU needs longer still to read a prompt.
_HOSTED_SILENCE_SECONDS, _SELF_HOSTED_SILENCE_SECONDS = 300, 900
CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Kept:
    """What a provider wants back with an answer: fields for the message, and for calls by id."""

    message: Wire = field(default_factory=dict)
    calls: dict[str, Wire] = field(default_factory=dict)


class RemoteModel(ABC):
    """A chat model on a server. A subclass gives `stream` and `close`, and overrides the rest."""

    binds_reasoning = False
    """Whether the signature of its reasoning covers the prompt that came before."""
    has_long_cache = False
    """Whether its cache can be paid to keep a prompt for hours."""

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.endpoint, self.name, self.url = endpoint, name, url_of(endpoint)
        self.retries, self.has_tools = endpoint.retries, endpoint.tools
        self.context_tokens = endpoint.context_tokens or DEFAULT_CONTEXT
        self.who = f"{name} at {server_name(endpoint)}"
        is_own = provider_of(endpoint).is_self_hosted or is_on_this_machine(endpoint)
        usual = _SELF_HOSTED_SILENCE_SECONDS if is_own else _HOSTED_SILENCE_SECONDS
        self.timeout = endpoint.timeout_seconds or usual

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        """The server's live models. Empty if it keeps no list."""
        return []

    @abstractmethod
    def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        """The answer's chunks. `messages` are the request's, fitted to this model."""

    @abstractmethod
    async def close(self) -> None: ...

    async def prepare(self) -> None:  # noqa: B027
        """Ask the server what must be known before a prompt is written."""

    def keep(self, answer: AIMessageChunk) -> Kept:
        """The reasoning and signatures to store with the answer."""
        return Kept()

    def restore(self, stored: Wire, message: AIMessage) -> None:  # noqa: B027
        """Put what was kept, if `stored` has any, back on a message that is about to be sent."""

    def as_langchain(self, messages: list[Wire]) -> list[BaseMessage]:
        converted: list[BaseMessage] = []
        for each in messages:
            if each["role"] != "assistant":
                converted += convert_to_messages([each])
                continue
            calls = [
                {"id": call["id"], "name": asked["name"], "args": json.loads(asked["arguments"])}
                for call in each.get("tool_calls", ())
                if (asked := call["function"])
            ]
            converted.append(message := AIMessage(each["content"] or "", tool_calls=calls))
            self.restore(each, message)
        return converted

    def use_profile(self, profile: Any) -> None:
        """Take the context size from LangChain's data, unless the settings give it."""
        known = (profile or {}).get("max_input_tokens")
        self.context_tokens = self.endpoint.context_tokens or known or DEFAULT_CONTEXT

    @property
    def reply_tokens(self) -> int:
        """The limit to send to a provider that needs one."""
        return self.endpoint.max_tokens or min(_REPLY_TOKENS, self.context_tokens // 5)

    def keeps_long(self, request: Request) -> bool:
        """Whether what this request writes to the cache is to outlast a pause in the talk."""
        is_wanted = self.has_long_cache and self.endpoint.cache_lifetime == "long"
        return is_wanted and not round_ends(request)

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        await self.prepare()
        if not self.has_tools:
            request = request.without_tools()
        api = api_of(self.endpoint)
        messages, prefix = _replay(request, api, self.name, is_bound=self.binds_reasoning)
        text = ThinkingSplitter(on_delta)
        try:
            whole, ending = await self._read(request, messages, text, on_delta)
        except ModelError:
            raise
        except Exception as error:
            raise explain(error, self.endpoint, self.who, self.timeout) from error
        truncated = self._is_cut_short(whole, ending)
        kept = self.keep(whole)
        calls = [
            ToolCall(
                call["id"] or new_call_id(),
                call["name"] or "",
                call["args"] or "{}",
                kept.calls.get(call["id"] or "", {}),
            )
            for call in whole.tool_call_chunks
        ]
        extra = {**kept.message, "api": api}
        if self.binds_reasoning:
            extra["prefix"] = prefix
        said = text.finish(is_whole=not (calls or truncated))
        answer = Answer(self.name, said, calls, extra, truncated)
        usage = await asyncio.to_thread(self._usage, request, answer, whole)
        return replace(answer, usage=usage)

    async def _read(
        self, request: Request, messages: list[Wire], text: ThinkingSplitter, on_delta: Delta
    ) -> tuple[AIMessageChunk, Wire]:
        """All of the chunks as one, and the last word on each field of their metadata."""
        chunks, ending = [AIMessageChunk(content="")], {}
        with tracing_context(enabled=False):  # Whatever LANGSMITH_TRACING says.
            stream: Any = self.stream(request, messages)
            async with aclosing(stream), asyncio.timeout(self.timeout) as silence:
                async for chunk in stream:
                    silence.reschedule(asyncio.get_running_loop().time() + self.timeout)
                    chunks.append(chunk)
                    ending |= {key: each for key, each in chunk.response_metadata.items() if each}
                    for block in chunk.content_blocks:
                        if block["type"] == "reasoning" and block.get("reasoning"):
                            on_delta("reasoning", block["reasoning"])
                        elif block["type"] in ("text", "refusal"):
                            text.feed(block.get(block["type"]) or "")
        return add_ai_message_chunks(*chunks), ending

    def _is_cut_short(self, whole: AIMessageChunk, ending: Wire) -> bool:
        """Whether it reached its length limit. Any other early end is raised."""
        reason = ending.get("normalized_finish_reason") or ending.get("done_reason")
        says_why = any(block.get("refusal") for block in whole.content if isinstance(block, dict))
        if reason in ("refusal", "content_filter") and not says_why:
            raise ReplyWithheld(
                f"{self.who} declined to answer (its safety filter).", "Put it in other words."
            )
        if reason in (None, "error"):
            raise TransientModelError(f"{self.who} broke off its reply.", "Try again.")
        return reason in ("length", "context_exceeded")

    def _usage(self, request: Request, answer: Answer, whole: AIMessageChunk) -> Usage:
        usage = answer.estimated_usage(request)
        if (counts := whole.usage_metadata) and counts["input_tokens"]:
            details: Any = counts.get("input_token_details", {})
            writes = ("cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
            usage = Usage(
                self.name,
                counts["input_tokens"],
                counts["output_tokens"],
                details.get("cache_read") or 0,
                written_tokens=sum(details.get(name) or 0 for name in writes),
            )
        billed = whole.additional_kwargs.get("cost")
        if billed is None or self.endpoint.prices.input is not None:
            billed = cost_of(usage, self.endpoint, kept_long=self.keeps_long(request))
        return replace(usage, cost=billed)


def new_call_id() -> str:
    return f"call_{secrets.token_hex(6)}"


def _replay(request: Request, api: str, model: str, *, is_bound: bool) -> tuple[list[Wire], str]:
    """The stored messages fitted to this model, and a digest of them and the tools.

    Reasoning stays only where this model wrote it. If it `is_bound`, its signature covers all that
    came before, so it is left out once that has changed, as the clock does while a turn waits.
    """
    messages: list[Wire] = []
    digest = hashlib.sha256(json.dumps(request.tools).encode() if is_bound else b"")
    seen, renamed = Counter[str](), dict[str, str]()
    for index, message in enumerate(request.messages):
        if message["role"] == "tool":
            call_id = message["tool_call_id"]
            message = {**message, "tool_call_id": renamed.get(call_id, call_id)}
        elif "model" in message:
            renamed = {}
            if (message.get("api", "chat"), message["model"]) != (api, model):
                message = without_reasoning(message)
                for call in message.get("tool_calls", ()):
                    seen[call["id"]] += 1
                    renamed[call["id"]] = call["id"] = _portable_id(call["id"], seen[call["id"]])
            elif is_bound and message.get("prefix") != digest.hexdigest():
                message = without_reasoning(message)
            elif index < request.stable_messages:
                message = without_signatures(message)
        messages.append(message)
        if is_bound:
            digest.update(json.dumps(message, sort_keys=True).encode())
    return messages, digest.hexdigest()


def _portable_id(call_id: str, occurrence: int) -> str:
    """Nine letters and digits, and unique in the request, which satisfies every provider."""
    return hashlib.sha256(f"{call_id} {occurrence}".encode()).hexdigest()[:9]
