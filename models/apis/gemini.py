"""Gemini's own API. Its cache needs no marks."""

import base64
import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any
from urllib.parse import urlencode

import httpx
from google import genai
from google.genai import types
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_google_genai import ChatGoogleGenerativeAI

from ...config.models import Endpoint
from ..catalog import ModelInfo, ask_server, is_on_this_machine, may_chat
from ..chat import Request, Wire
from ..providers import url_of
from ..remote import Kept, RemoteModel

_SIGNATURES = "__gemini_function_call_thought_signatures__"
# What Google's guide says to send with a call that Gemini did not make.
_NOT_SIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


class GeminiModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        options: Wire = {"temperature": endpoint.temperature, "max_tokens": endpoint.max_tokens}
        if endpoint.reasoning_effort == "none":
            options["thinking_budget"] = 0
        elif endpoint.reasoning_effort:
            options["reasoning_effort"] = endpoint.reasoning_effort
        key = endpoint.key or "none"
        self._client = ChatGoogleGenerativeAI(
            model=name,
            api_key=key,
            vertexai=False,
            use_interactions_api=False,
            max_retries=1,  # It counts attempts.
            **options,
        )
        # Left to itself the SDK takes aiohttp, which knows neither SOCKS nor certifi's roots.
        self._http = httpx.AsyncClient(trust_env=not is_on_this_machine(endpoint))
        transport = types.HttpOptions(
            base_url=_root(endpoint),
            headers=endpoint.plain_headers,
            extra_body=endpoint.extra_body or None,
            httpx_async_client=self._http,
        )
        self._client.client = genai.Client(api_key=key, vertexai=False, http_options=transport)
        self.use_profile(self._client.profile)

    async def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        options: Wire = {"automatic_function_calling": {"disable": True}}
        if request.tools:
            options["tools"] = [types.Tool(function_declarations=[*map(_declared, request.tools)])]
            if not request.may_call_tools:
                options["tool_config"] = {"function_calling_config": {"mode": "NONE"}}
        stream: Any = self._client.astream(self.as_langchain(messages), **options)
        async with aclosing(stream):
            async for chunk in stream:
                if (chunk.response_metadata.get("prompt_feedback") or {}).get("block_reason"):
                    chunk.response_metadata["normalized_finish_reason"] = "content_filter"
                yield chunk

    def keep(self, answer: AIMessageChunk) -> Kept:
        signatures = answer.additional_kwargs.get(_SIGNATURES, {})
        return Kept(calls={call: {"signature": each} for call, each in signatures.items()})

    def restore(self, stored: Wire, message: AIMessage) -> None:
        """The first call of each round must have a signature."""
        if calls := stored.get("tool_calls"):
            signed = {call["id"]: call["signature"] for call in calls if "signature" in call}
            message.additional_kwargs[_SIGNATURES] = {calls[0]["id"]: _NOT_SIGNED, **signed}

    async def close(self) -> None:
        await self._client.aclose()
        await self._http.aclose()

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        query, listed = {"pageSize": "1000"}, []
        while True:
            url = f"{_root(endpoint)}/v1beta/models?{urlencode(query)}"
            page = ask_server(endpoint, url, {"x-goog-api-key": endpoint.key or "none"})
            listed += page.get("models", [])
            if not page.get("nextPageToken"):
                return [*map(_info, listed)]
            query["pageToken"] = page["nextPageToken"]


def _root(endpoint: Endpoint) -> str:
    """The server, also if the address is that of its OpenAI-compatible layer."""
    return re.sub(r"/v1(beta)?(/openai)?$", "", url_of(endpoint))


def _declared(tool: Wire) -> types.FunctionDeclaration:
    """As JSON Schema. Gemini's own schema form has no way to say "any object"."""
    function = tool["function"]
    return types.FunctionDeclaration(
        name=function["name"],
        description=function["description"],
        parameters_json_schema=function["parameters"],
    )


def _info(listed: Wire) -> ModelInfo:
    name = listed["name"].removeprefix("models/")
    return ModelInfo(
        name,
        chats=may_chat(name) and "generateContent" in listed.get("supportedGenerationMethods", ()),
        context_tokens=listed.get("inputTokenLimit"),
    )
