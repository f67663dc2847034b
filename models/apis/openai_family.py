"""What Chat Completions and Responses share: the client and the list of models."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import openai
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from ...config.errors import ModelNotFound
from ...config.models import Endpoint
from ...config.network import stay_on_host
from ..caching import is_recent_gpt
from ..catalog import ModelInfo, ask_server, bearer, is_on_this_machine, may_chat
from ..chat import Answer, Delta, Request, Wire
from ..providers import url_of
from ..remote import CONNECT_SECONDS, RemoteModel

_CONTEXT_FIELDS = ("context_length", "max_model_len", "context_window", "max_context_length")


class OpenAIFamilyModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        wanted = endpoint.cache_markers
        self.has_breakpoints = is_recent_gpt(name) and wanted is not False
        # Given no key, the SDK would send the one in OPENAI_API_KEY to whatever server this is.
        self.sdk = openai.AsyncOpenAI(
            base_url=self.url,
            api_key=endpoint.key or "none",
            default_headers=endpoint.plain_headers,
            timeout=openai.Timeout(self.timeout, connect=CONNECT_SECONDS),
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(
                trust_env=not is_on_this_machine(endpoint), event_hooks={"response": [stay_on_host]}
            ),
        )

    def new_client(self, send: Callable[..., Any], **options: Any) -> ChatOpenAI:
        """LangChain's client. It calls `send`, in place of the SDK, with what it has converted."""
        sender = SimpleNamespace(create=send)
        client = ChatOpenAI(
            model=self.name,
            base_url=self.url,
            api_key=SecretStr("none"),
            client=sender,  # Never used, but without one LangChain would build its own.
            async_client=sender,
            root_async_client=SimpleNamespace(responses=sender),
            temperature=self.endpoint.temperature,
            # Its `wait_for`, on Python 3.11, swallows a stop that arrives with a chunk.
            stream_chunk_timeout=None,
            require_finish_signal=False,
            http_socket_options=(),
            **options,
        )
        self.use_profile(client.profile)
        return client

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        """Ask again under /v1 if the address has no path and the server finds nothing."""
        try:
            return await super().complete(request, on_delta)
        except ModelNotFound:
            if self.sdk.base_url.path != "/":
                raise
        self.sdk.base_url = f"{self.url}/v1"
        return await super().complete(request, on_delta)

    def tool_options(self, request: Request) -> Wire:
        if not request.tools:
            return {}
        choice = {} if request.may_call_tools else {"tool_choice": "none"}
        return {"tools": list(request.tools), **choice}

    async def close(self) -> None:
        await self.sdk.close()

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        url, headers = url_of(endpoint), bearer(endpoint)
        listed = ask_server(endpoint, f"{url}/models", headers).get("data") or []
        if not (listed or urlsplit(url).path):
            listed = ask_server(endpoint, f"{url}/v1/models", headers).get("data") or []
        listed = [each for each in listed if isinstance(each, dict) and each.get("id")]
        today = datetime.now(UTC).date().isoformat()
        models = [each for each in map(_info, listed) if not each.retires or each.retires > today]
        if any(each.get("owned_by") == "llamacpp" for each in listed):
            running = ask_server(endpoint, f"{url.removesuffix('/v1')}/props", headers)
            return [_as_llama_cpp_runs_it(each, running) for each in models]
        return models


@asynccontextmanager
async def patched(stream: Any, patch: Callable[[Any], Any]) -> AsyncIterator[AsyncIterator[Any]]:
    """The SDK's stream, with each event passed through `patch` before LangChain reads it."""
    async with stream:
        yield (patch(event) async for event in stream)


def _info(listed: Wire) -> ModelInfo:
    name, kinds = str(listed["id"]), listed.get("architecture") or {}
    takes, parameters = kinds.get("input_modalities"), listed.get("supported_parameters")
    return ModelInfo(
        name,
        chats=may_chat(name) and "text" in (kinds.get("output_modalities") or ["text"]),
        context_tokens=next(filter(None, map(listed.get, _CONTEXT_FIELDS)), None),
        tools="tools" in parameters if parameters else None,
        images="image" in takes if takes else None,
        retires=listed.get("shutdown_date") or listed.get("expiration_date"),
    )


def _as_llama_cpp_runs_it(model: ModelInfo, running: Wire) -> ModelInfo:
    """The model as it was started. llama.cpp's list gives the size that it was trained with."""
    return replace(
        model,
        context_tokens=running.get("default_generation_settings", {}).get("n_ctx") or None,
        tools=running.get("chat_template_caps", {}).get("supports_tool_calls"),
        images=running.get("modalities", {}).get("vision"),
    )
