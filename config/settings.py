"""Every setting, with its default, and under it the meaning that docs/generate.py publishes."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from tzlocal import get_localzone

from .browser import BrowserSettings
from .calendars import CalendarSettings, DavSettings
from .channels import DiscordSettings, EmailSettings, MatrixSettings, TelegramAccountSettings
from .mail import MailSettings
from .models import LocalModelSettings, ModelSettings
from .sections import (
    BackupSettings,
    BudgetSettings,
    ChromaSettings,
    DatabaseUrl,
    EventSettings,
    HttpsSettings,
    ImageSettings,
    McpServer,
    McpSettings,
    Neo4jSettings,
    NightSettings,
    ProactiveSettings,
    RecallSettings,
    SandboxSettings,
    SearchSettings,
    SettingsSection,
    ShelfSettings,
    SpeechSettings,
    TelegramSettings,
    ThinkingSettings,
    VoiceSettings,
    WebhookSettings,
    WebSettings,
)

HookEvent = Literal["before_turn", "after_turn", "before_tool", "after_tool", "thread_idle"]


def _zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone; write one like Europe/Berlin") from None
    return value


class MemorySettings(SettingsSection):
    compressor: str = "observations"
    """What makes room when the window is full: `observations`, `off` or an import path."""
    observer: str = "default"
    """What writes the log: `default`, `off` or an import path."""
    reflector: str = "default"
    """What condenses the log: `default`, `off` or an import path."""
    personalities: bool = True
    """Whether personalities are used."""
    facts: bool = True
    """Whether facts are learned."""
    pin_tokens: NonNegativeInt = 800
    """Room for pins; 0 turns them off."""
    extract_every_tokens: PositiveInt = 3_000
    """How much extraction reads at a time."""
    observe_every_tokens: PositiveInt = 3_000
    """How much the observer reads at a time."""
    compress_after_tokens: PositiveInt = 9_000
    """The window's size."""
    recent_tokens: PositiveInt = 3_000
    """What stays word for word when the window is full."""
    reflect_after_tokens: PositiveInt = 8_000
    """The log's size."""
    background_tokens_per_day: NonNegativeInt | None = None
    """A cap on memory work alone, within the daily budget."""
    idle_seconds: PositiveFloat = 900
    """When a thread counts as idle."""

    @model_validator(mode="after")
    def _leave_room_to_compress(self) -> Self:
        if {"recent_tokens", "compress_after_tokens"} <= self.model_fields_set and (
            self.recent_tokens >= self.compress_after_tokens
        ):
            raise ValueError("recent_tokens must be less than compress_after_tokens")
        return self


class ToolSettings(SettingsSection):
    own: tuple[str, ...] = ()
    """Import paths of your own functions."""
    off: tuple[str, ...] = ()
    """Tools that are never offered or found."""
    budget_tokens: PositiveInt = 4_400
    """Room for schemas in each request. Tools past it are found by search."""


class HookSettings(SettingsSection):
    event: HookEvent
    """When it is called."""
    call: str
    """Its import path."""
    background: bool = False
    """Whether the turn goes on without waiting."""


class Settings(SettingsSection):
    preset: Literal["standard", "frugal", "large"] = "standard"
    """How large the prompt is kept: `frugal` near 12,000 tokens, `large` near 50,000."""
    topology: str = "standard"
    """Which nodes a turn has."""
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    """Such as `Europe/Berlin`. Unset, the machine's."""
    database_url: DatabaseUrl | None = None
    """A PostgreSQL database of its own: `postgresql://user:password@host/database`."""
    backup: BackupSettings = BackupSettings()
    """The daily backups."""
    chroma: ChromaSettings = ChromaSettings()
    """A Chroma server, in place of the embedded one."""
    model: ModelSettings = ModelSettings()
    """The model that talks with you."""
    fast_model: ModelSettings = ModelSettings()
    """The model for background work. Unset, the main one."""
    deep_model: ModelSettings = ModelSettings()
    """The model for hard tasks and subagents. Unset, the main one."""
    local_model: LocalModelSettings = LocalModelSettings()
    """The small model that answers when no other is set."""
    recall: RecallSettings = RecallSettings()
    """The search of memory."""
    neo4j: Neo4jSettings = Neo4jSettings()
    """A Neo4j server for the entity graph."""
    memory: MemorySettings = MemorySettings()
    """Tokens are estimated: four ASCII characters, two Cyrillic or one CJK."""
    budget: BudgetSettings = BudgetSettings()
    """What all unattended work together may spend in a day."""
    tools: ToolSettings = ToolSettings()
    """The model's tools."""
    search: SearchSettings = SearchSettings()
    """Searching the web, and fetching pages."""
    browser: BrowserSettings = BrowserSettings()
    """Chromium, for pages that need scripts, clicks or forms."""
    images: ImageSettings = ImageSettings()
    """The model that makes images. Without a `name`, none are made."""
    speech: SpeechSettings = SpeechSettings()
    """Transcribing. The model is `openai/whisper-small`; on a server, `gpt-transcribe`."""
    voice: VoiceSettings = VoiceSettings()
    """Reading aloud. The voice is Piper's `en_US-ljspeech-medium`; on a server, `tts-1`."""
    web: WebSettings = WebSettings()
    """The dashboard and the API."""
    https: HttpsSettings = HttpsSettings()
    """The dashboard's HTTPS address, as `everthread https` writes it."""
    telegram: TelegramSettings = TelegramSettings()
    """The Telegram bot."""
    matrix: MatrixSettings = MatrixSettings()
    """The agent's Matrix account."""
    discord: DiscordSettings = DiscordSettings()
    """The agent's Discord bot."""
    email: EmailSettings = EmailSettings()
    """The agent's own mailbox."""
    telegram_account: TelegramAccountSettings = TelegramAccountSettings()
    """A Telegram user account."""
    calendar: CalendarSettings = CalendarSettings()
    """A CalDAV account, and calendars that are only read."""
    contacts: DavSettings = DavSettings()
    """A CardDAV account."""
    mail: MailSettings = MailSettings()
    """Your mailbox."""
    proactive: ProactiveSettings = ProactiveSettings()
    """Messages that you did not ask for."""
    sandbox: SandboxSettings = SandboxSettings()
    """Where the agent's code runs."""
    webhook: WebhookSettings = WebhookSettings()
    """Messages posted to `/webhook`."""
    shelf: ShelfSettings = ShelfSettings()
    """Topics and episodes."""
    night: NightSettings = NightSettings()
    """Nightly consolidation."""
    thinking: ThinkingSettings = ThinkingSettings()
    """Notes that the agent writes while idle."""
    events: EventSettings = EventSettings()
    """Life events, and what a companion captures."""
    mcp: McpSettings = McpSettings()
    """Everthread's own MCP server."""
    mcpServers: dict[str, McpServer] = Field(default_factory=dict)
    """MCP servers whose tools the agent may use."""
    nodes: dict[str, str] = Field(default_factory=dict)
    """Import paths of your own nodes, by the name of the node that each replaces."""
    hooks: tuple[HookSettings, ...] = ()
    """Functions that are called around turns and tools."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()


PRESETS: dict[str, dict[str, dict[str, int]]] = {
    "large": {
        "memory": {
            "observe_every_tokens": 6_000,
            "compress_after_tokens": 30_000,
            "recent_tokens": 8_000,
            "reflect_after_tokens": 40_000,
        },
    },
    "frugal": {
        "recall": {"budget_tokens": 1_000},
        "shelf": {"index_tokens": 600},
        "memory": {
            "observe_every_tokens": 2_000,
            "compress_after_tokens": 6_000,
            "recent_tokens": 2_000,
            "reflect_after_tokens": 4_500,
        },
    },
}
