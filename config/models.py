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
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.model_fields_set and None in (self.input, self.output):
            raise ValueError("give both prices at once, such as {input = 2, output = 10}")
        return self


class Endpoint(SettingsSection):
    """One model on one server."""

    name: str | None = None
    base_url: Url | None = None
    api_key: ApiKey | None = None
    api: Annotated[str, AfterValidator(_api)] | None = None
    """The protocol. By default it is the provider's."""
    provider: ProviderName | None = None
    """Whose server it is. By default it follows from the address."""
    context_tokens: Annotated[int, Field(ge=1024)] | None = None
    max_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None
    temperature: float | None = None
    timeout_seconds: PositiveFloat | None = None
    retries: NonNegativeInt = 3
    tools: bool = True
    cache_markers: bool | None = None
    cache_lifetime: Literal["long", "short"] = "long"
    headers: dict[HeaderName, ApiKey] = Field(default_factory=dict)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    prices: Prices = Prices()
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


class LocalModelSettings(SettingsSection):
    name: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    context_tokens: Annotated[int, Field(ge=1024)] = 4096
    reply_tokens: PositiveInt = 400
    idle_seconds: PositiveFloat = 300
    background: bool = False
