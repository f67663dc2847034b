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
    """The secret, of 16 characters or more. Unset, it is in the home's `web-token`."""
    hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()
    """Host names to answer to, besides `localhost` and the server's address."""
    theme: ThemeName = "indigo"
    """The dashboard's look."""
    colours: Annotated[tuple[Colour, ...], Field(max_length=2)] = ()
    """For `custom`: an accent such as `#0e7490`, and optionally a background."""


class HttpsSettings(SettingsSection):
    """[https]: the dashboard's HTTPS address, as `everthread https` writes it."""

    via: Literal["tailscale", "caddy", "ssh"] | None = None
    """What provides it."""
    host: Annotated[str, AfterValidator(_dns_name)] | None = None
    """Its name."""
    port: Annotated[int, Field(ge=1, le=65535)] = 443
    """Its port. A public certificate needs 443 or 80 to lead to Caddy."""
    own_ca: bool = False
    """Whether Caddy signs the certificate itself."""
    server: Annotated[str, Field(pattern=r"^\w\S*$")] | None = None
    """The server, as `ssh` takes it."""
    tunnel_port: Annotated[int, Field(ge=1, le=65535)] = 8767
    """Where the tunnel ends, on the server's loopback."""
    tunnel_only: bool = False
    """Start no Caddy on the server, which has a proxy already."""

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
    """From BotFather."""
    owner_ids: Annotated[tuple[PositiveInt, ...], BeforeValidator(listed)] = ()
    """Your accounts, which then need no pairing. Reminders go to the first."""
    group_ids: Annotated[tuple[Annotated[int, Field(lt=0)], ...], BeforeValidator(listed)] = ()
    """The groups to answer in."""
    verbose: bool = False
    """Show each tool call; in a group, its name only."""
    voice_replies: bool = False
    """Answer a voice note with one too."""
    burst_seconds: Annotated[float, Field(ge=0, le=30)] = 1.0
    """How long to wait for another message before answering."""
    api_url: Url = "https://api.telegram.org"
    """The Bot API server."""
    proxy: Proxy | None = None
    """An HTTP or SOCKS proxy. Unset, `HTTPS_PROXY` or `ALL_PROXY`."""
    webhook_url: Url | None = None
    """A public HTTPS address for Telegram to post to. Unset, the bot polls."""
    webhook_host: str = "127.0.0.1"
    """Where your reverse proxy passes those posts."""
    webhook_port: Annotated[int, Field(ge=1, le=65535)] = 8766
    """Its port, which is not the dashboard's."""
    webhook_secret: WebhookSecret | None = None
    """A post without it is refused. Unset, it is new at each start."""


class ProactiveSettings(SettingsSection):
    """[proactive]: messages that the agent sends unasked."""

    enabled: bool = False
    """Whether any are sent."""
    briefing: bool = True
    """Whether there is a morning briefing."""
    briefing_at: ClockTime = "08:00"
    """Its time."""
    quiet_from: ClockTime = "23:00"
    """When the quiet hours begin."""
    quiet_until: ClockTime = "08:00"
    """When they end."""
    minutes_before: Annotated[int, Field(ge=0, le=720)] = 45
    """How long before a meeting it speaks up. 0 is never."""
    hours_apart: Annotated[float, Field(ge=0, le=24)] = 2
    """The least time between two messages."""
    most_per_day: PositiveInt = 4
    """In any 24 hours."""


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
    """Cut threads into topics in the background."""
    drafts: bool = True
    """Draft episodes of closed topics unasked."""
    quiet_seconds: float = Field(default=1_800, gt=0)
    """The pause after which a thread is cut."""
    index_tokens: int = Field(default=2_000, ge=200)
    """Room for the index in a prompt. More than 2,000 has no effect."""
    redact: tuple[Annotated[str, AfterValidator(_pattern)], ...] = ()
    """Regular expressions for what else is kept off the shelves, besides secrets."""


class McpSettings(SettingsSection):
    """[mcp]: Everthread's own MCP server."""

    allow_writes: bool = False
    """Let other assistants store facts."""


def _postgres_address(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().strip().partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres") or not rest:
        raise ValueError("it must look like postgresql://user:password@host/database")
    return SecretStr(f"postgresql://{rest}")


DatabaseUrl = Annotated[SecretStr, AfterValidator(_postgres_address)]


class ChromaSettings(SettingsSection):
    url: Url | None = None
    """Such as `http://host:8000`."""
    token: ApiKey | None = None
    """A bearer token, if a proxy wants one."""


class SandboxSettings(SettingsSection):
    backend: Literal["auto", "podman", "docker", "bubblewrap", "off"] = "auto"
    """What isolates the code."""
    image: str = "python:3.11-slim"
    """The containers' image. It is never pulled for you."""
    network: bool = False
    """Whether code has the network. On bubblewrap, that includes loopback."""
    container_network: str | None = None
    """The engine's network that a container joins when it may have one."""
    read_only: tuple[str, ...] = ()
    """Full paths of folders to mount. None may hold the home."""
    writable: tuple[str, ...] = ()
    """The same, for folders that code may change."""
    seconds: PositiveFloat = 300
    """The time for a command. A background process has no limit."""
    memory_mb: Annotated[int, Field(ge=64)] = 2048
    """For all processes together."""
    processes: Annotated[int, Field(ge=16)] = 256
    """Threads count too."""
    disk_mb: Annotated[int, Field(ge=8)] = 8192
    """For all that the sandbox writes."""
    output_bytes: Annotated[int, Field(ge=1000)] = 100_000
    """A command that prints more is stopped."""
    apps_url: Url | None = None
    """The apps' address, behind a proxy."""


class WebhookSettings(SettingsSection):
    secret: Annotated[ApiKey, _matching(".{16,}", "it must have at least 16 characters")] | None = (
        None
    )
    """16 characters or more. Unset, the webhook is closed."""
    thread: str = "webhook"
    """Where its messages go."""
    max_bytes: PositiveInt = 64_000
    """More is refused with 413."""
    per_minute: PositiveInt = 10
    """More are refused with 429."""


Device = Literal["auto", "cpu", "gpu"]


class RecallSettings(SettingsSection):
    enabled: bool = True
    """Whether turns recall."""
    arms: tuple[str, ...] = ("semantic", "keyword", "entities", "temporal")
    """Its searches: names, entry points or import paths."""
    keyword_backend: str = "fts5"
    """Or `rank-bm25`, which is rebuilt in memory after each change."""
    embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A sentence-transformers model or folder. A change rebuilds the vectors."""
    embedder_url: Url | None = None
    """An OpenAI-compatible server for `embedder`. It receives every stored text."""
    embedder_api_key: ApiKey | None = None
    """That server's key."""
    device: Device = "auto"
    """Where the models run. `auto` uses a GPU for large batches only."""
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    """A sentence-transformers cross-encoder."""
    effort: Literal["fast", "full"] = "full"
    """`fast` skips the cross-encoder."""
    budget_tokens: PositiveInt = 8000
    """Room for memories in a prompt; less in a context under 80,000 tokens."""

    @property
    def pairs(self) -> int:
        """The most candidates that the cross-encoder reads for one query."""
        return 30 if self.effort == "full" else 0


Engine = Literal["duckduckgo", "brave", "searxng"]


class SearchSettings(SettingsSection):
    """[search]: the web search engine, and fetching pages."""

    engine: Engine | Literal["auto", "off"] = "auto"
    """`auto` is SearXNG with a `base_url`, Brave with an `api_key`, else DuckDuckGo."""
    base_url: Url | None = None
    """A SearXNG server, with its JSON format on."""
    api_key: ApiKey | None = None
    """Brave's key."""
    fetch: bool = True
    """Whether pages may be fetched."""
    private_networks: tuple[IPvAnyNetwork, ...] = ()
    """What fetching and the browser may reach besides public addresses."""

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
    """The model."""
    base_url: Url | None = None
    """An OpenAI-compatible server for it."""
    api_key: ApiKey | None = None
    """That server's key."""


class ImageSettings(Served):
    vision: Served = Served()
    """The model that describes images, if the main one cannot."""


class SpeechSettings(Served):
    language: str | None = None
    """Such as `en`. Unset, it is detected."""


class VoiceSettings(Served):
    """[voice]: the voice that reads replies aloud."""

    speaker: str | None = None
    """One of the model's speakers. Unset, the first; on a server, `alloy`."""


class McpServer(SettingsSection):
    """One of [mcpServers]. Its arguments and address are secret, since they often hold keys."""

    command: str | None = None
    """A program that speaks over stdio."""
    args: tuple[SecretStr, ...] = ()
    """Its arguments."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """Its environment, besides `PATH`, `HOME` and the like."""
    cwd: str | None = None
    """Its folder."""
    url: SecretStr | None = None
    """A streamable HTTP server, in place of a program."""
    headers: dict[str, ApiKey] = Field(default_factory=dict)
    """Sent with each request."""
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    """`sse` chooses the older transport."""
    disabled: bool = False
    """Keep the entry, and do not use it."""
    tools: tuple[str, ...] | None = None
    """Use only these."""
    timeout_seconds: PositiveFloat = 60
    """For a call."""
    scopes: tuple[str, ...] | None = None
    """What an OAuth sign-in asks for. Unset, what the server suggests."""
    client_id: str | None = None
    """For a service that takes only programs registered with it."""
    client_secret: ApiKey | None = None
    """That registration's secret."""
    issuer: Url | None = None
    """Its authorization server. The secret goes to no other."""
    callback_port: int | None = Field(default=None, ge=1, le=65_535)
    """The loopback port of its redirect address. Unset, any free one."""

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
    """Whether it runs by itself."""
    hour: Annotated[int, Field(ge=0, le=23)] = 3
    """When, in your time zone."""
    profile_tokens: NonNegativeInt = 600
    """Room for the profile; 0 keeps it out of the prompt."""
    propose_skills: bool = True
    """Whether skills are drafted."""


class ThinkingSettings(SettingsSection):
    """[thinking]: reflection while the agent is idle."""

    enabled: bool = False
    """Whether it runs by itself."""
    every_minutes: PositiveInt = 240
    """The least time between two runs."""
    steps: Annotated[int, Field(ge=1, le=50)] = 5
    """Model calls in a run."""
    tokens_per_day: NonNegativeInt = 30_000
    """Its cap, within the daily budget."""


class EventSettings(SettingsSection):
    """[events]: the folder that is watched for files, and what a companion captures."""

    folder: str | None = None
    """The watched folder. A relative path starts at the home."""
    capture_days: Annotated[int, Field(ge=1, le=3_650)] = 30
    """How long a companion's captures are kept."""
    ocr_languages: Annotated[str, Field(pattern=r"^\w+(\+\w+)*$")] = "eng"
    """Tesseract's languages, such as `eng+rus`; for imports and attachments too."""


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
    """Such as `bolt://localhost:7687`, or `neo4j+s://host` for TLS."""
    user: str = "neo4j"
    """Its user."""
    password: SecretStr | None = None
    """Its password."""
    database: str | None = None
    """Unset, the server's default."""


class BudgetSettings(SettingsSection):
    """[budget]: what all unattended work together may spend in a day."""

    tokens_per_day: NonNegativeInt = 3_000_000
    """Input and output. Cached input counts for a tenth."""
    dollars_per_day: NonNegativeFloat = 10
    """Of models whose prices are known."""
    images_per_day: NonNegativeInt = 10
    """Made or edited."""
    hard: bool = False
    """Whether talk counts too, and no more can be allowed, as for a member."""


class BackupSettings(SettingsSection):
    enabled: bool = True
    """Whether they are made by themselves."""
    days: PositiveInt = 7
    """How many days' backups are kept."""
