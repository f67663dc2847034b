"""The [model], [fast_model], [deep_model] and [local_model] settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from .sections import ApiKey, SettingsSection, Url

SERVER_SECRETS = ("api_key", "headers")
"""These go only to the server that they were given for."""
SERVER_TRAITS = ("api", "provider")
"""These describe one server, and are wrong for the next."""

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]


ProviderName = Literal[
    "openai",
    "anthropic",
    "gemini",
    "openrouter",
    "deepseek",
    "ollama",
    "llama.cpp",
    "claude-code",
    "codex",
    "other",
]
PROGRAMS = ("claude-code", "codex")
"""Makers' programs that answer on the owner's plan. Each names a provider, an api and an extra."""
API_NAMES = ("chat", "responses", "messages", "gemini", "ollama", *PROGRAMS)


def _api(name: str) -> str:
    if name not in API_NAMES and ":" not in name:
        from importlib.metadata import entry_points

        known = [*API_NAMES, *entry_points(group="everthread.providers").names]
        if name not in known:
            raise ValueError(f"choose {', '.join(known)}, or an import path like my_module:MyModel")
    return name


class Prices(SettingsSection):
    """US dollars for a million tokens."""

    input: NonNegativeFloat | None = None
    """For input."""
    output: NonNegativeFloat | None = None
    """For output."""
    cache_read: NonNegativeFloat | None = None
    """For cached input. Unset, as `input`."""
    cache_write: NonNegativeFloat | None = None
    """For writing to the cache. Unset, as `input`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.model_fields_set and None in (self.input, self.output):
            raise ValueError("give both prices at once, such as {input = 2, output = 10}")
        return self


class Endpoint(SettingsSection):
    """One model on one server."""

    name: str | None = None
    """The model's name."""
    base_url: Url | None = None
    """Its server, with or without `/v1`. Unset in another tier, the main model's."""
    api_key: ApiKey | None = None
    """It is sent to no other server."""
    api: Annotated[str, AfterValidator(_api)] | None = None
    """The protocol. Unset, the provider's."""
    provider: ProviderName | None = None
    """Set it for a proxy, or for Ollama on an unusual port. Unset, by the address."""
    context_tokens: Annotated[int, Field(ge=1024)] | None = None
    """Unset, 128,000 unless it is known."""
    max_tokens: PositiveInt | None = None
    """The longest reply, reasoning included."""
    reasoning_effort: str | None = None
    """`none`, `low`, `medium`, `high`, or another that the model has."""
    temperature: float | None = None
    """Unset, the server's."""
    timeout_seconds: PositiveFloat | None = None
    """Of silence. Unset, 300; for a server of your own, 900."""
    retries: NonNegativeInt = 3
    """How often a failed request is tried again."""
    tools: bool = True
    """`false` for a model that has none."""
    cache_markers: bool | None = None
    """`false` marks nothing for the provider's cache. Unset, by the model."""
    cache_lifetime: Literal["long", "short"] = "long"
    """How long the provider is asked to cache."""
    headers: dict[HeaderName, ApiKey] = Field(default_factory=dict)
    """HTTP headers, which are hidden like keys."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Fields for each request's body, in the protocol's own form."""
    prices: Prices = Prices()
    """US dollars for a million tokens, where they are not known or yours differ."""
    accounts: dict[str, Annotated[str, StringConstraints(min_length=1)]] = Field(
        default_factory=dict
    )
    """For Claude Code and Codex: the folder that each account signed in to, by its name."""

    @property
    def key(self) -> str:
        return self.api_key.get_secret_value() if self.api_key else ""

    @property
    def plain_headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}


class ModelSettings(Endpoint):
    fallbacks: tuple[Endpoint, ...] = ()
    """Models to try next, in order."""


class LocalModelSettings(SettingsSection):
    name: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    """A chat model on Hugging Face, or a folder."""
    context_tokens: Annotated[int, Field(ge=1024)] = 4096
    """Its context."""
    reply_tokens: PositiveInt = 400
    """Its longest reply."""
    idle_seconds: PositiveFloat = 300
    """When it is unloaded."""
    background: bool = False
    """Whether it may observe and extract."""
