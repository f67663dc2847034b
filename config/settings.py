"""Every setting, with its default. `loading` reads them; docs/settings.md explains them."""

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
    observer: str = "default"
    reflector: str = "default"
    personalities: bool = True
    facts: bool = True
    pin_tokens: NonNegativeInt = 800
    extract_every_tokens: PositiveInt = 3_000
    observe_every_tokens: PositiveInt = 3_000
    compress_after_tokens: PositiveInt = 9_000
    recent_tokens: PositiveInt = 3_000
    reflect_after_tokens: PositiveInt = 8_000
    background_tokens_per_day: NonNegativeInt | None = None
    idle_seconds: PositiveFloat = 900

    @model_validator(mode="after")
    def _leave_room_to_compress(self) -> Self:
        if {"recent_tokens", "compress_after_tokens"} <= self.model_fields_set and (
            self.recent_tokens >= self.compress_after_tokens
        ):
            raise ValueError("recent_tokens must be less than compress_after_tokens")
        return self


class ToolSettings(SettingsSection):
    own: tuple[str, ...] = ()
    """Import paths of the owner's functions."""
    off: tuple[str, ...] = ()
    budget_tokens: PositiveInt = 4_400
    """For the schemas in each request. Tools past it are found by search."""


class HookSettings(SettingsSection):
    event: HookEvent
    call: str
    background: bool = False


class Settings(SettingsSection):
    preset: Literal["standard", "frugal", "large"] = "standard"
    topology: str = "standard"
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    database_url: DatabaseUrl | None = None
    backup: BackupSettings = BackupSettings()
    chroma: ChromaSettings = ChromaSettings()
    model: ModelSettings = ModelSettings()
    fast_model: ModelSettings = ModelSettings()
    deep_model: ModelSettings = ModelSettings()
    local_model: LocalModelSettings = LocalModelSettings()
    recall: RecallSettings = RecallSettings()
    neo4j: Neo4jSettings = Neo4jSettings()
    memory: MemorySettings = MemorySettings()
    budget: BudgetSettings = BudgetSettings()
    tools: ToolSettings = ToolSettings()
    search: SearchSettings = SearchSettings()
    browser: BrowserSettings = BrowserSettings()
    images: ImageSettings = ImageSettings()
    speech: SpeechSettings = SpeechSettings()
    voice: VoiceSettings = VoiceSettings()
    web: WebSettings = WebSettings()
    https: HttpsSettings = HttpsSettings()
    telegram: TelegramSettings = TelegramSettings()
    matrix: MatrixSettings = MatrixSettings()
    discord: DiscordSettings = DiscordSettings()
    email: EmailSettings = EmailSettings()
    telegram_account: TelegramAccountSettings = TelegramAccountSettings()
    calendar: CalendarSettings = CalendarSettings()
    contacts: DavSettings = DavSettings()
    mail: MailSettings = MailSettings()
    proactive: ProactiveSettings = ProactiveSettings()
    sandbox: SandboxSettings = SandboxSettings()
    webhook: WebhookSettings = WebhookSettings()
    shelf: ShelfSettings = ShelfSettings()
    night: NightSettings = NightSettings()
    thinking: ThinkingSettings = ThinkingSettings()
    events: EventSettings = EventSettings()
    mcp: McpSettings = McpSettings()
    mcpServers: dict[str, McpServer] = Field(default_factory=dict)
    nodes: dict[str, str] = Field(default_factory=dict)
    hooks: tuple[HookSettings, ...] = ()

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
