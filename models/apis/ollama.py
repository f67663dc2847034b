"""Ollama's own API, which tells a model's abilities and takes the context size in the request."""

import asyncio
import json
from collections.abc import AsyncIterator, Generator

import httpx
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_ollama import ChatOllama

from ...config.models import Endpoint
from ...config.network import stay_on_host
from ..catalog import ModelInfo, ask_server, bearer, is_on_this_machine, may_chat
from ..chat import Request, Wire
from ..providers import url_of
from ..remote import CONNECT_SECONDS, Kept, RemoteModel

# Ollama sets memory aside for the whole context, and most models are trained with far more.
_MOST_CONTEXT = 32_768
_LEAST_CONTEXT = 4_096
_BODY = "everthread_body"


class OllamaModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self.context_tokens = endpoint.context_tokens or _MOST_CONTEXT
        self._shown: Wire | None = None
        self._client = ChatOllama(
            model=name,
            base_url=_root(endpoint),
            client_kwargs={
                "timeout": httpx.Timeout(self.timeout, connect=CONNECT_SECONDS),
                "trust_env": not is_on_this_machine(endpoint),
                # LangChain gives no way to close its client.
                "limits": httpx.Limits(max_keepalive_connections=0),
            },
            async_client_kwargs={
                "auth": _RequestRewriter(endpoint),
                "event_hooks": {"response": [stay_on_host, _raise_refusal]},
            },
        )

    async def prepare(self) -> None:
        if self._shown is None:
            self._shown = await asyncio.to_thread(_show, self.endpoint, self.name)
            info = _info(self.name, self._shown)
            self.has_tools = self.endpoint.tools and info.tools is not False
            self.context_tokens = (
                self.endpoint.context_tokens or info.context_tokens or _LEAST_CONTEXT
            )

    def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        # Unless told not to, it drops the start of a prompt that is too long, and says nothing.
        body: Wire = {"truncate": False, "shift": False, **self.endpoint.extra_body}
        if request.tools and request.may_call_tools:  # It has no other way to forbid calls.
            body["tools"] = request.tools
        options = {
            "num_ctx": self.context_tokens,
            "num_predict": self.endpoint.max_tokens,
            "temperature": self.endpoint.temperature,
            **body.pop("options", {}),
            _BODY: body,
        }
        options = {key: value for key, value in options.items() if value is not None}
        converted = self.as_langchain(messages)
        return self._client.astream(converted, options=options, reasoning=self._thinking)

    @property
    def _thinking(self) -> bool | str | None:
        if "thinking" not in (self._shown or {}).get("capabilities", ()):
            return None
        effort = self.endpoint.reasoning_effort
        return False if effort == "none" else effort or True

    def keep(self, answer: AIMessageChunk) -> Kept:
        thought = answer.additional_kwargs.get("reasoning_content")
        return Kept({"reasoning": thought} if thought else {})

    def restore(self, stored: Wire, message: AIMessage) -> None:
        if "reasoning" in stored:
            message.additional_kwargs["reasoning_content"] = stored["reasoning"]

    async def close(self) -> None:
        """No connection outlives its request."""

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        tags = ask_server(endpoint, f"{_root(endpoint)}/api/tags", bearer(endpoint))
        names = [each["name"] for each in tags.get("models") or ()]
        return [_info(name, _show(endpoint, name)) for name in names]


class _RequestRewriter(httpx.Auth):
    """Sends what Ollama's client cannot: other fields of the body, and tools' whole schemas.

    They ride in `options`, which the client passes on as it is.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        body = json.loads(request.content)
        body |= body["options"].pop(_BODY)
        headers = request.headers.copy()
        del headers["content-length"]
        # The client adds the key in OLLAMA_API_KEY, whatever the server.
        if headers.get("authorization", "").startswith("Bearer "):
            del headers["authorization"]
        headers.update(bearer(self._endpoint) | self._endpoint.plain_headers)
        yield httpx.Request(
            "POST", request.url, json=body, headers=headers, extensions=request.extensions
        )


async def _raise_refusal(response: httpx.Response) -> None:
    """Raise httpx's error: the client's own has no headers, and so no delay for a retry."""
    if response.is_error:
        await response.aread()
        response.raise_for_status()


def _root(endpoint: Endpoint) -> str:
    return url_of(endpoint).removesuffix("/v1").removesuffix("/api")


def _show(endpoint: Endpoint, name: str) -> Wire:
    url = f"{_root(endpoint)}/api/show"
    return ask_server(endpoint, url, bearer(endpoint), {"model": name})


def _info(name: str, shown: Wire) -> ModelInfo:
    facts, abilities = shown.get("model_info") or {}, shown.get("capabilities")
    trained = facts.get(f"{facts.get('general.architecture')}.context_length")
    context_tokens = trained and min(trained, _MOST_CONTEXT)
    if not abilities:
        return ModelInfo(name, may_chat(name), context_tokens)
    chats, tools, images = (each in abilities for each in ("completion", "tools", "vision"))
    return ModelInfo(name, chats, context_tokens, tools, images)
