"""Gemini's own API. Its cache needs no marks."""

import asyncio
import base64
import math
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
from google import genai
from google.genai import errors, types
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_google_genai import ChatGoogleGenerativeAI

from ...config.models import Endpoint
from ..catalog import ModelInfo, ask_server, is_on_this_machine, may_chat
from ..chat import Request, Usage, Wire
from ..failures import explain
from ..providers import model_name, url_of
from ..remote import Kept, RemoteModel

_SIGNATURES = "__gemini_function_call_thought_signatures__"
# What Google's guide says to send with a call that Gemini did not make.
_NOT_SIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
_IMAGE_SECONDS = 300
_RATIOS = ((1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (9, 16), (16, 9), (21, 9))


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
        self._client.client, self._http = _connect(endpoint, endpoint.extra_body or None)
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


async def make_image(
    endpoint: Endpoint, prompt: str, sources: Sequence[Path], size: str
) -> tuple[bytes | str, Usage]:
    """An image made from the prompt and those JPEG or PNG files, or else why there is none."""
    name = model_name(endpoint)
    config = types.GenerateContentConfig(
        response_modalities=["TEXT", "IMAGE"],
        image_config=_shape(size),
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )
    parts = [*await asyncio.to_thread(lambda: [*map(_picture, sources)]), types.Part(text=prompt)]
    client, http = _connect(endpoint, None)
    try:
        async with http, asyncio.timeout(_IMAGE_SECONDS):
            answer = await client.aio.models.generate_content(
                model=name, contents=types.Content(role="user", parts=parts), config=config
            )
    except (errors.APIError, httpx.HTTPError, TimeoutError, ValueError) as error:
        raise explain(error, endpoint, f"The image model {name}", _IMAGE_SECONDS) from None
    counts = answer.usage_metadata or types.GenerateContentResponseUsageMetadata()
    made = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    return _image_in(answer), Usage(name, counts.prompt_token_count or 0, made)


def _picture(path: Path) -> types.Part:
    kind = "image/png" if path.suffix == ".png" else "image/jpeg"
    return types.Part.from_bytes(data=path.read_bytes(), mime_type=kind)


def _shape(size: str) -> types.ImageConfig | None:
    """Gemini takes no size, so this is the nearest of its aspect ratios."""
    if not (sides := re.fullmatch(r"([1-9]\d{0,5}) ?[x×:] ?([1-9]\d{0,5})", size.strip())):
        return None
    wanted = int(sides[1]) / int(sides[2])
    width, height = min(_RATIOS, key=lambda each: abs(math.log(each[0] / each[1] / wanted)))
    return types.ImageConfig(aspect_ratio=f"{width}:{height}")


def _image_in(answer: types.GenerateContentResponse) -> bytes | str:
    # A model that thinks sends its sketches too.
    parts = [part for part in answer.parts or () if not part.thought]
    if images := [data for part in parts if part.inline_data and (data := part.inline_data.data)]:
        return images[-1]
    blocked = answer.prompt_feedback and answer.prompt_feedback.block_reason
    reason = blocked or next((each.finish_reason for each in answer.candidates or ()), None)
    said = "".join(part.text or "" for part in parts)
    return said or (reason.value if reason else "no reason given")


def _connect(endpoint: Endpoint, extra_body: Wire | None) -> tuple[genai.Client, httpx.AsyncClient]:
    # Left to itself the SDK takes aiohttp, which knows neither SOCKS nor certifi's roots.
    http = httpx.AsyncClient(trust_env=not is_on_this_machine(endpoint))
    transport = types.HttpOptions(
        base_url=_root(endpoint),
        headers=endpoint.plain_headers,
        extra_body=extra_body,
        httpx_async_client=http,
    )
    return genai.Client(
        api_key=endpoint.key or "none", vertexai=False, http_options=transport
    ), http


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
