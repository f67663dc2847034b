"""The settings of the channels besides the Telegram bot."""

import re
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr

from .mail import MailAddress, MailboxSettings
from .network import is_loopback
from .sections import ApiKey, SettingsSection, Url, listed


def _encrypted(url: str) -> str:
    if url.startswith("http://") and not is_loopback(urlsplit(url).hostname or ""):
        raise ValueError("it must start with https://, unless the server is on this machine")
    return url.rstrip("/")


def _starting_with(sigil: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not value.startswith(sigil) or (sigil == "@" and ":" not in value):
            raise ValueError(f"write it like {example}")
        return value

    return AfterValidator(check)


def _digits(value: str) -> str:
    if not (value.isascii() and value.isdigit()):
        raise ValueError("it must be a number; turn on Developer Mode in Discord to copy one")
    return value


def _phone(value: object) -> str:
    if not re.fullmatch(r"\+?[1-9][0-9]{6,14}", number := re.sub(r"[\s().-]", "", str(value))):
        raise ValueError("write it with its country, like +4915112345678")
    return "+" + number.removeprefix("+")


ServerUrl = Annotated[Url, AfterValidator(_encrypted)]
MatrixUser = Annotated[str, _starting_with("@", "@name:example.org")]
MatrixRoomId = Annotated[str, _starting_with("!", "!abc:example.org, from the room's settings")]
MatrixUsers = Annotated[tuple[MatrixUser, ...], BeforeValidator(listed)]
DiscordIds = Annotated[tuple[Annotated[str, AfterValidator(_digits)], ...], BeforeValidator(listed)]


class ChatSettings(SettingsSection):
    """What the sections of chat channels share."""

    verbose: bool = False
    """Show each tool call."""
    voice_replies: bool = False
    """Answer a voice note with one too."""
    burst_seconds: Annotated[float, Field(ge=0, le=30)] = 1.0
    """How long to wait for another message before answering."""


class MatrixSettings(ChatSettings):
    """[matrix]: the agent's own account."""

    homeserver: ServerUrl | None = None
    """HTTPS, unless it is on this machine."""
    user: MatrixUser | None = None
    """Such as `@agent:example.org`."""
    password: SecretStr | None = None
    """Its password. Single sign-on is not supported."""
    owner_ids: MatrixUsers = ()
    """Your accounts, which then need no pairing."""
    group_ids: Annotated[tuple[MatrixRoomId, ...], BeforeValidator(listed)] = ()
    """The rooms to answer in."""
    bridge_ids: MatrixUsers = ()
    """Bridges' bots, whose presence leaves a room private."""


class DiscordSettings(ChatSettings):
    """[discord]: the agent's bot."""

    token: ApiKey | None = None
    """The bot's token."""
    owner_ids: DiscordIds = ()
    """Your user ids, which then need no pairing."""
    group_ids: DiscordIds = ()
    """The channels and threads to answer in."""
    api_url: ServerUrl = "https://discord.com/api/v10"
    """Discord's API."""


class EmailSettings(MailboxSettings):
    """[email]: the agent's own mailbox."""

    section: ClassVar[str] = "email"

    owner_ids: Annotated[tuple[MailAddress, ...], BeforeValidator(listed)] = ()
    """Your addresses, which then need no pairing."""
    trusted_server: str | None = None
    """The name under which its server writes Authentication-Results."""
    check_seconds: Annotated[float, Field(ge=0.1)] = 10
    """How often the inbox is looked at."""
    voice_replies: bool = False
    """Answer a recording aloud too."""


class TelegramAccountSettings(ChatSettings):
    """[telegram_account]: a user's account, which is the owner's or the agent's."""

    phone: Annotated[str, BeforeValidator(_phone)] | None = None
    """Its number, with the country."""
    api_id: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    """From my.telegram.org."""
    api_hash: SecretStr | None = None
    """From there too."""
    password: SecretStr | None = None
    """The two-step password, for the time of a sign-in."""
    whose: Literal["owner", "agent"] = "owner"
    """Whose account it is."""
    follow: tuple[Annotated[str, BeforeValidator(str)], ...] = ()
    """Your chats to remember, by name, `@username` or id."""
    check_seconds: Annotated[float, Field(ge=10)] = 120
    """How often they are looked at."""
    extract: bool = True
    """Whether background work may show followed chats to a model."""
    owner_ids: Annotated[tuple[PositiveInt, ...], BeforeValidator(listed)] = ()
    """For the agent's account: your ids, which then need no pairing."""
    group_ids: Annotated[tuple[Annotated[int, Field(lt=0)], ...], BeforeValidator(listed)] = ()
    """The groups that it answers in."""

    @property
    def is_set_up(self) -> bool:
        return bool(self.phone and self.api_id and self.api_hash)
