"""The [search], [images], [speech] and [mcpServers] settings."""

from typing import Literal, Self

from pydantic import Field, IPvAnyNetwork, PositiveFloat, SecretStr, model_validator

from .section import ApiKey, Section, Url

Engine = Literal["duckduckgo", "brave", "searxng"]


class SearchSettings(Section):
    engine: Engine | Literal["auto", "off"] = "auto"
    base_url: Url | None = None
    api_key: ApiKey | None = None
    fetch: bool = True
    private_networks: tuple[IPvAnyNetwork, ...] = ()

    @property
    def chosen(self) -> Engine | None:
        if self.engine == "auto":
            return "searxng" if self.base_url else "brave" if self.api_key else "duckduckgo"
        return None if self.engine == "off" else self.engine


class Served(Section):
    """A model for one task, on an OpenAI-compatible server."""

    name: str | None = None
    base_url: Url | None = None
    api_key: ApiKey | None = None


class ImageSettings(Served):
    vision: Served = Served()


class SpeechSettings(Served):
    language: str | None = None


class McpServer(Section):
    """Arguments and addresses count as secrets, since many servers take their keys there."""

    command: str | None = None
    args: tuple[SecretStr, ...] = ()
    env: dict[str, SecretStr] = Field(default_factory=dict)
    cwd: str | None = None
    url: SecretStr | None = None
    headers: dict[str, ApiKey] = Field(default_factory=dict)
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    disabled: bool = False
    tools: tuple[str, ...] | None = None
    timeout_seconds: PositiveFloat = 60
    scopes: tuple[str, ...] | None = None
    client_id: str | None = None
    client_secret: ApiKey | None = None
    issuer: Url | None = None
    callback_port: int | None = Field(default=None, ge=1, le=65_535)

    @property
    def may_sign_in(self) -> bool:
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give it either a command or a url")
        if self.url and not self.url.get_secret_value().startswith(("http://", "https://", "${")):
            raise ValueError("its url must start with http:// or https://")
        if self.client_id and not self.issuer:
            raise ValueError("a client_id needs the issuer that it is registered with")
        return self
