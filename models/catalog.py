"""What a server says of its models, and which of them to suggest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from ..config.errors import ModelError, ModelNotFound
from ..config.models import Endpoint
from .failures import explain, server_name

_TIMEOUT_SECONDS = 20
_OTHER_WORK = re.compile(
    r"embed|rerank|whisper|transcribe|tts|audio|realtime|-live|image|dall-e|sora|moderation"
    r"|babbage|davinci|search|computer-use|robotics"
)


@dataclass(frozen=True)
class ModelInfo:
    """One of a server's models. A field is None where the server does not tell."""

    name: str
    chats: bool = True
    context_tokens: int | None = None
    tools: bool | None = None
    images: bool | None = None
    retires: str | None = None
    """The day on which the provider will shut it down, or "soon"."""

    @property
    def summary(self) -> str:
        abilities = {"tools": self.tools, "images": self.images}
        parts = [f"{self.context_tokens:,} tokens"] if self.context_tokens else []
        parts += (
            name if has else f"no {name}" for name, has in abilities.items() if has is not None
        )
        if self.retires:
            parts.append(f"ends {self.retires}")
        return ", ".join(parts)


def may_chat(name: str) -> bool:
    """A guess by name, for lists that tell nothing else. A real round has the last word."""
    return not _OTHER_WORK.search(name.lower())


def suggest(models: Sequence[ModelInfo], patterns: Sequence[str]) -> str | None:
    """The newest sound model that matches the first pattern that any does."""
    sound = [each.name for each in models if each.chats and not each.retires]
    for pattern in patterns:
        if matching := [name for name in sound if re.fullmatch(pattern, name)]:
            return max(matching, key=_version)
    return None


def best_first(models: Sequence[ModelInfo]) -> list[ModelInfo]:
    """Those that can chat, in the server's order, but any that lack tools or a future last."""
    chatting = (each for each in models if each.chats)
    return sorted(chatting, key=lambda each: (bool(each.retires), each.tools is False))


def _version(name: str) -> list[int]:
    """The numbers in a name, less dates, which would outweigh any version."""
    return [int(number) for number in re.findall(r"\d+", name) if len(number) < 4]


def is_on_this_machine(endpoint: Endpoint) -> bool:
    """Whether the server is on loopback, where a proxy cannot reach it and must not see prompts."""
    return urlsplit(endpoint.base_url or "").hostname in ("localhost", "127.0.0.1", "::1")


def bearer(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


def is_ollama(endpoint: Endpoint) -> bool:
    """Whether the server is Ollama, which over any protocol but its own cuts prompts in silence."""
    root = (endpoint.base_url or "").rstrip("/").removesuffix("/v1")
    try:
        return ask_server(endpoint, f"{root}/api/version", bearer(endpoint)).keys() == {"version"}
    except ModelError:
        return False


def ask_server(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], body: Any = None
) -> dict[str, Any]:
    """The JSON object at `url`, by POST if there is a body. Empty if the server has no such."""
    try:
        answer = httpx.request(
            "POST" if body else "GET",
            url,
            json=body,
            headers={**headers, **endpoint.plain_headers},
            timeout=_TIMEOUT_SECONDS,
            trust_env=not is_on_this_machine(endpoint),
        ).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        failure = explain(error, endpoint, server_name(endpoint), _TIMEOUT_SECONDS)
        if isinstance(failure, ModelNotFound):
            return {}
        raise failure from error
    try:
        found = answer.json()
    except ValueError:
        return {}
    if isinstance(found, list):
        return {"data": found}
    return found if isinstance(found, dict) else {}
