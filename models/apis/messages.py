"""Anthropic's Messages API."""

from collections.abc import AsyncIterator
from typing import Any

import anthropic
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, AIMessageChunk
from pydantic import SecretStr

from ...config.models import Endpoint
from ...config.network import stay_on_host
from ..caching import anthropic_marks, with_marks
from ..catalog import ModelInfo, ask_server, is_on_this_machine, may_chat
from ..chat import Request, Wire
from ..providers import url_of
from ..remote import CONNECT_SECONDS, Kept, RemoteModel


class MessagesModel(RemoteModel):
    binds_reasoning = True

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self.has_long_cache = endpoint.cache_markers is not False
        self._sdk = anthropic.AsyncAnthropic(
            base_url=_root(endpoint),
            api_key=endpoint.key or "none",
            default_headers=endpoint.plain_headers,
            timeout=anthropic.Timeout(self.timeout, connect=CONNECT_SECONDS),
            max_retries=0,
            http_client=anthropic.DefaultAsyncHttpxClient(
                trust_env=not is_on_this_machine(endpoint), event_hooks={"response": [stay_on_host]}
            ),
        )
        options: Wire = {"model": name, "temperature": endpoint.temperature}
        if endpoint.reasoning_effort == "none":
            options["thinking"] = {"type": "disabled"}
        self._client = ChatAnthropic(
            base_url=_root(endpoint),
            api_key=SecretStr("none"),
            async_client=self._sdk,
            stream_chunk_timeout=None,
            require_finish_signal=False,
            **options,
        )
        self.use_profile(self._client.profile)

    def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        if self.has_long_cache:
            marks = anthropic_marks(request, keep_long=self.endpoint.cache_lifetime == "long")
            messages = with_marks(messages, marks)
        most = (self._client.profile or {}).get("max_output_tokens") or self.reply_tokens
        options: Wire = {"max_tokens": min(self.reply_tokens, most)}
        if self.endpoint.reasoning_effort not in (None, "none"):
            options["reasoning_effort"] = self.endpoint.reasoning_effort
        if self.endpoint.extra_body:
            options["extra_body"] = self.endpoint.extra_body
        client: Any = self._client
        if request.tools:
            choice = None if request.may_call_tools else {"type": "none"}
            client = client.bind_tools(request.tools, tool_choice=choice)
        return client.astream(self.as_langchain(messages), **options)

    def keep(self, answer: AIMessageChunk) -> Kept:
        """Every block, since their order is signed too. Of a call, its id is enough."""
        blocks = [
            {"type": "tool_use", "id": each["id"]} if each["type"] == "tool_use" else each
            for each in answer.content
            if isinstance(each, dict)
        ]
        return Kept({"blocks": blocks} if any("thinking" in b["type"] for b in blocks) else {})

    def restore(self, stored: Wire, message: AIMessage) -> None:
        if "blocks" in stored:
            message.content = [*stored["blocks"]]

    async def close(self) -> None:
        await self._sdk.close()

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        headers = {"x-api-key": endpoint.key or "none", "anthropic-version": "2023-06-01"}
        url = f"{_root(endpoint)}/v1/models?limit=1000"
        page = ask_server(endpoint, url, headers)
        listed = page.get("data") or []
        while page.get("has_more") and page.get("data"):
            page = ask_server(endpoint, f"{url}&after_id={page['last_id']}", headers)
            listed += page.get("data") or []
        return [_info(each) for each in listed if each.get("lifecycle") != "retired"]


def _root(endpoint: Endpoint) -> str:
    return url_of(endpoint).removesuffix("/v1")


def _info(listed: Wire) -> ModelInfo:
    abilities = listed.get("capabilities") or {}
    is_deprecated = listed.get("lifecycle") == "deprecated"
    return ModelInfo(
        listed["id"],
        chats=may_chat(listed["id"]),
        context_tokens=listed.get("max_input_tokens"),
        images=abilities.get("image_input", {}).get("supported"),
        retires=(listed.get("retires_at") or "soon")[:10] if is_deprecated else None,
    )
