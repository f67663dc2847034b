"""The settings of the Matrix and Discord channels."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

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


ServerUrl = Annotated[Url, AfterValidator(_encrypted)]
MatrixUser = Annotated[str, _starting_with("@", "@name:example.org")]
MatrixRoomId = Annotated[str, _starting_with("!", "!abc:example.org, from the room's settings")]
MatrixUsers = Annotated[tuple[MatrixUser, ...], BeforeValidator(listed)]
DiscordIds = Annotated[tuple[Annotated[str, AfterValidator(_digits)], ...], BeforeValidator(listed)]


class ChatSettings(SettingsSection):
    """What the sections of chat channels share."""

    verbose: bool = False
    voice_replies: bool = False
    burst_seconds: Annotated[float, Field(ge=0, le=30)] = 1.0


class MatrixSettings(ChatSettings):
    """[matrix]: the agent's own account."""

    homeserver: ServerUrl | None = None
    user: MatrixUser | None = None
    password: SecretStr | None = None
    owner_ids: MatrixUsers = ()
    group_ids: Annotated[tuple[MatrixRoomId, ...], BeforeValidator(listed)] = ()
    bridge_ids: MatrixUsers = ()
    """Bridges' bots, whose presence leaves a room private."""


class DiscordSettings(ChatSettings):
    """[discord]: the agent's bot."""

    token: ApiKey | None = None
    owner_ids: DiscordIds = ()
    group_ids: DiscordIds = ()
    """Of channels and threads in servers."""
    api_url: ServerUrl = "https://discord.com/api/v10"
