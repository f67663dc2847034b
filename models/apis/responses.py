"""OpenAI's Responses API. Nothing is stored there: reasoning comes encrypted, and is sent back."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from ...config.models import Endpoint
from ..caching import openai_marks, with_marks
from ..chat import Request, Wire
from ..remote import Kept
from .openai_family import OpenAIFamilyModel, patched


class ResponsesModel(OpenAIFamilyModel):
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self.has_long_cache = self.has_breakpoints = (
            self.has_breakpoints or endpoint.cache_markers is True
        )
        self._client = self.new_client(
            self._send,
            use_responses_api=True,
            output_version="responses/v1",
            store=False,
            max_completion_tokens=endpoint.max_tokens,
            reasoning_effort=endpoint.reasoning_effort,
            extra_body=endpoint.extra_body or None,
        )

    def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        options = self.tool_options(request)
        if (self._client.profile or {}).get("reasoning_output", True):  # Others refuse it.
            options["include"] = ["reasoning.encrypted_content"]
        if self.has_breakpoints:
            lifetime = "12h" if self.keeps_long(request) else "30m"
            options["prompt_cache_options"] = {"mode": "explicit", "ttl": lifetime}
            messages = with_marks(messages, openai_marks(request))
        return self._client.astream(self.as_langchain(messages), **options)

    def keep(self, answer: AIMessageChunk) -> Kept:
        blocks = (each for each in answer.content if isinstance(each, dict))
        return Kept({"blocks": [each for each in blocks if each["type"] in ("reasoning", "text")]})

    def restore(self, stored: Wire, message: AIMessage) -> None:
        # As a list, since empty text would be sent as a message with nothing in it.
        said = stored["content"]
        plain = [{"type": "text", "text": said}] if said and isinstance(said, str) else said
        message.content = [*(stored.get("blocks") or plain)]

    async def _send(self, **options: Any) -> Any:
        # In `extra_body`, the SDK does not walk through every message and tool checking its type.
        body = {key: options.pop(key) for key in ("input", "tools") if key in options}
        body |= options.pop("extra_body", {})
        places: dict[str, int] = {}
        stream = await self.sdk.responses.create(extra_body=body, **options)
        return patched(stream, lambda event: _placed(event, places))


def _placed(event: Any, places: dict[str, int]) -> Any:
    """The event with an id and a place. llama.cpp gives neither, so calls would be merged."""
    item = getattr(event, "item", None)
    if item and not item.id:
        item.id = getattr(item, "call_id", None)
    key = item.id if item else getattr(event, "item_id", None)
    if key and getattr(event, "output_index", None) is None:
        event.output_index = places.setdefault(key, len(places))
    return event
