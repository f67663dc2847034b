"""The sections of the settings, except those of chat models. `settings` puts them together."""

import math
import re
from datetime import time
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)


def _url(value: str) -> str:
    if not value.startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return value


def _header_safe(key: SecretStr) -> SecretStr:
    value = key.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("it holds characters that no key has; copy it again")
    return SecretStr(value)


class SettingsSection(BaseModel):
    """A table of config.toml: read-only, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


Url = Annotated[str, AfterValidator(_url)]
ApiKey = Annotated[SecretStr, AfterValidator(_header_safe)]


ThemeName = Literal["indigo", "paper", "forest", "graphite", "custom"]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


def _host_name(value: str) -> str:
    if not value or "/" in value or value.count(":") == 1:
        raise ValueError("write each name with no scheme or port, like agent.example.org")
    return value.strip("[]").lower()


def _dns_name(value: str) -> str:
    if not re.fullmatch(r"([a-z0-9-]+\.)*[a-z][a-z0-9-]*", name := value.lower().rstrip(".")):
        raise ValueError("write a name with no scheme or port, like agent.example.org")
    return name


class WebSettings(SettingsSection):
    token: ApiKey | None = None
    hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()
    theme: ThemeName = "indigo"
    colours: Annotated[tuple[Colour, ...], Field(max_length=2)] = ()


class HttpsSettings(SettingsSection):
    """[https]: the dashboard's HTTPS address, as `everthread https` writes it."""

    via: Literal["tailscale", "caddy", "ssh"] | None = None
    host: Annotated[str, AfterValidator(_dns_name)] | None = None
    port: Annotated[int, Field(ge=1, le=65535)] = 443
    own_ca: bool = False
    server: Annotated[str, Field(pattern=r"^\w\S*$")] | None = None
    tunnel_port: Annotated[int, Field(ge=1, le=65535)] = 8767
    tunnel_only: bool = False

    @property
    def url(self) -> str | None:
        return self._url_of(f"{self.host}") if self.via else None

    @property
    def apps_url(self) -> str | None:
        """Apps need a second name, which Tailscale does not give to a machine."""
        return self._url_of(f"apps.{self.host}") if self.via in ("caddy", "ssh") else None

    def _url_of(self, host: str) -> str:
        return f"https://{host}" if self.port == 443 else f"https://{host}:{self.port}"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.via and not (self.host and (self.server or self.via != "ssh")):
            raise ValueError("it needs a host, and for ssh a server; `everthread https` sets all")
        return self


def _matching(pattern: str, otherwise: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        if not re.fullmatch(pattern, secret.get_secret_value(), re.ASCII):
            raise ValueError(otherwise)
        return secret

    return AfterValidator(check)


def listed(ids: Any) -> Any:
    return [ids] if isinstance(ids, int | str) else ids


def _clock_time(value: Any) -> str:
    """The time written like 08:00. TOML reads an unquoted 08:00:00 as a time."""
    try:
        return f"{time.fromisoformat(re.sub(r'^(?=[0-9]:)', '0', str(value).strip())):%H:%M}"
    except ValueError:
        raise ValueError("write a time of day like 08:00") from None


ClockTime = Annotated[str, BeforeValidator(_clock_time)]
Token = Annotated[ApiKey, _matching(r"\d+:[\w-]+", "copy it whole from BotFather: 123456:ABC…")]
Proxy = Annotated[
    ApiKey, _matching(r"(http|socks[45])://\S+:\d{1,5}/?", "write it like socks5://127.0.0.1:1080")
]
WebhookSecret = Annotated[ApiKey, _matching(r"[\w-]{1,256}", "use letters, digits, '_' and '-'")]


class TelegramSettings(SettingsSection):
    token: Token | None = None
    owner_ids: Annotated[tuple[PositiveInt, ...], BeforeValidator(listed)] = ()
    group_ids: Annotated[tuple[Annotated[int, Field(lt=0)], ...], BeforeValidator(listed)] = ()
    verbose: bool = False
    voice_replies: bool = False
    burst_seconds: Annotated[float, Field(ge=0, le=30)] = 1.0
    api_url: Url = "https://api.telegram.org"
    proxy: Proxy | None = None
    webhook_url: Url | None = None
    webhook_host: str = "127.0.0.1"
    webhook_port: Annotated[int, Field(ge=1, le=65535)] = 8766
    webhook_secret: WebhookSecret | None = None


class ProactiveSettings(SettingsSection):
    """[proactive]: messages that the agent sends unasked."""

    enabled: bool = False
    briefing: bool = True
    briefing_at: ClockTime = "08:00"
    quiet_from: ClockTime = "23:00"
    quiet_until: ClockTime = "08:00"
    minutes_before: Annotated[int, Field(ge=0, le=720)] = 45
    """How long before a meeting it speaks up. 0 is never."""
    hours_apart: Annotated[float, Field(ge=0, le=24)] = 2
    most_per_day: PositiveInt = 4


def _pattern(value: str) -> str:
    import regex

    # The library unrolls a count as it compiles, which no time limit covers.
    if math.prod(max(int(count), 1) for count in re.findall(r"\)\{(\d+)", value)) > 1_000 or (
        re.search(r"\{\d{4}", value)
    ):
        raise ValueError("it repeats something too often; keep counts under 1000")
    try:
        matches_nothing = regex.compile(value).fullmatch("")
    except regex.error as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    if matches_nothing:
        raise ValueError("it matches empty text; use + in place of *")
    return value


class ShelfSettings(SettingsSection):
    slices: bool = True
    drafts: bool = True
    quiet_seconds: float = Field(default=1_800, gt=0)
    index_tokens: int = Field(default=2_000, ge=200)
    redact: tuple[Annotated[str, AfterValidator(_pattern)], ...] = ()
    """Regular expressions for what else is kept off the shelves, besides secrets."""


class McpSettings(SettingsSection):
    """[mcp]: Everthread's own MCP server."""

    allow_writes: bool = False


def _postgres_address(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().strip().partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres") or not rest:
        raise ValueError("it must look like postgresql://user:password@host/database")
    return SecretStr(f"postgresql://{rest}")


DatabaseUrl = Annotated[SecretStr, AfterValidator(_postgres_address)]


class ChromaSettings(SettingsSection):
    url: Url | None = None
    token: ApiKey | None = None


class SandboxSettings(SettingsSection):
    backend: Literal["auto", "podman", "docker", "bubblewrap", "off"] = "auto"
    image: str = "python:3.11-slim"
    network: bool = False
    container_network: str | None = None
    """The engine's network that a container joins when it may have one."""
    read_only: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    seconds: PositiveFloat = 300
    memory_mb: Annotated[int, Field(ge=64)] = 2048
    processes: Annotated[int, Field(ge=16)] = 256
    disk_mb: Annotated[int, Field(ge=8)] = 8192
    output_bytes: Annotated[int, Field(ge=1000)] = 100_000
    apps_url: Url | None = None


class WebhookSettings(SettingsSection):
    secret: Annotated[ApiKey, _matching(".{16,}", "it must have at least 16 characters")] | None = (
        None
    )
    thread: str = "webhook"
    max_bytes: PositiveInt = 64_000
    per_minute: PositiveInt = 10


Device = Literal["auto", "cpu", "gpu"]


class RecallSettings(SettingsSection):
    enabled: bool = True
    arms: tuple[str, ...] = ("semantic", "keyword", "entities", "temporal")
    keyword_backend: str = "fts5"
    embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    embedder_url: Url | None = None
    embedder_api_key: ApiKey | None = None
    device: Device = "auto"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    effort: Literal["fast", "full"] = "full"
    budget_tokens: PositiveInt = 8000

    @property
    def pairs(self) -> int:
        """The most candidates that the cross-encoder reads for one query."""
        return 30 if self.effort == "full" else 0


Engine = Literal["duckduckgo", "brave", "searxng"]


class SearchSettings(SettingsSection):
    """[search]: the web search engine, and fetching pages."""

    engine: Engine | Literal["auto", "off"] = "auto"
    base_url: Url | None = None
    api_key: ApiKey | None = None
    fetch: bool = True
    private_networks: tuple[IPvAnyNetwork, ...] = ()

    @property
    def chosen(self) -> Engine | None:
        if self.engine == "auto":
            if self.base_url:
                return "searxng"
            return "brave" if self.api_key else "duckduckgo"
        return None if self.engine == "off" else self.engine


class Served(SettingsSection):
    """A model for one task, on an OpenAI-compatible server."""

    name: str | None = None
    base_url: Url | None = None
    api_key: ApiKey | None = None


class ImageSettings(Served):
    vision: Served = Served()


class SpeechSettings(Served):
    language: str | None = None


class VoiceSettings(Served):
    """[voice]: the voice that reads replies aloud."""

    speaker: str | None = None


class McpServer(SettingsSection):
    """One of [mcpServers]. Its arguments and address are secret, since they often hold keys."""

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


class NightSettings(SettingsSection):
    consolidate: bool = True
    hour: Annotated[int, Field(ge=0, le=23)] = 3
    profile_tokens: NonNegativeInt = 600
    propose_skills: bool = True


class ThinkingSettings(SettingsSection):
    """[thinking]: reflection while the agent is idle."""

    enabled: bool = False
    every_minutes: PositiveInt = 240
    steps: Annotated[int, Field(ge=1, le=50)] = 5
    tokens_per_day: NonNegativeInt = 30_000


class EventSettings(SettingsSection):
    """[events]: the folder that is watched for files, and what a companion captures."""

    folder: str | None = None
    capture_days: Annotated[int, Field(ge=1, le=3_650)] = 30
    ocr_languages: Annotated[str, Field(pattern=r"^\w+(\+\w+)*$")] = "eng"


_SCHEMES = {f"{base}{tls}" for base in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")}


def _bolt_address(value: str) -> str:
    parts = urlsplit(value)
    if "@" in parts.netloc:
        raise ValueError("give the user and password as settings of their own")
    if value and not (parts.scheme in _SCHEMES and parts.hostname and parts.port != 0):
        raise ValueError("it must look like bolt://localhost:7687 or neo4j+s://host")
    return value


class Neo4jSettings(SettingsSection):
    uri: Annotated[str, AfterValidator(_bolt_address)] | None = None
    user: str = "neo4j"
    password: SecretStr | None = None
    database: str | None = None
    """The server's default, if unset."""


class BudgetSettings(SettingsSection):
    """[budget]: what all unattended work together may spend in a day."""

    tokens_per_day: NonNegativeInt = 3_000_000
    dollars_per_day: NonNegativeFloat = 10
    images_per_day: NonNegativeInt = 10
    hard: bool = False
    """Whether talk counts too, and no more can be allowed. So it is for a member."""


class BackupSettings(SettingsSection):
    enabled: bool = True
    days: PositiveInt = 7
    """For how many days with changes a backup is kept."""
