"""The channels besides Telegram. Each one's library is imported only when it is opened."""

from typing import Any

from ....config.accounts import Account, AccountField
from ....config.errors import EverthreadError, SettingsError, one_line
from ....config.network import proxies_for, tls_context
from ....config.paths import Home
from ....config.settings import Settings
from ..channel import Channel, ChannelSetup

_TEST_SECONDS = 20
_NEXT = "Then pair your own account, under Chat apps or with `everthread channels pair`."


def setup_matrix(settings: Settings) -> ChannelSetup | None:
    section = settings.matrix
    if not (section.homeserver and section.user and section.password):
        return None

    def open_channel() -> Channel:
        from .matrix import MatrixChannel

        return MatrixChannel(section)

    return ChannelSetup(open_channel, section.owner_ids, section.burst_seconds, section.verbose)


def setup_discord(settings: Settings) -> ChannelSetup | None:
    section = settings.discord
    if not section.token:
        return None

    def open_channel() -> Channel:
        from .discord import DiscordChannel

        return DiscordChannel(section)

    return ChannelSetup(open_channel, section.owner_ids, section.burst_seconds, section.verbose)


def _test_matrix(_: Home, settings: Settings) -> str:
    """Sign in as a new device, and sign that out again."""
    matrix = settings.matrix
    if not (matrix.homeserver and matrix.user and matrix.password):
        raise SettingsError("Matrix needs a homeserver, a user and a password.")
    api, password = f"{matrix.homeserver}/_matrix/client/v3", matrix.password.get_secret_value()
    who = {"type": "m.id.user", "user": matrix.user}
    login = {"type": "m.login.password", "identifier": who, "password": password}
    token = _ask("Matrix", "POST", f"{api}/login", "access_token", json=login)
    _ask("Matrix", "POST", f"{api}/logout", headers={"Authorization": f"Bearer {token}"}, json={})
    return f"Matrix accepts {matrix.user}"


def _test_discord(_: Home, settings: Settings) -> str:
    assert settings.discord.token
    headers = {
        "Authorization": f"Bot {settings.discord.token.get_secret_value()}",
        "User-Agent": "DiscordBot (everthread, 1)",
    }
    url = f"{settings.discord.api_url}/users/@me"
    return f"Discord knows the bot {_ask('Discord', 'GET', url, 'username', headers=headers)}"


def _ask(service: str, method: str, url: str, field: str = "", **request: Any) -> str:
    """One field of the service's answer."""
    import httpx

    way = {"proxy": next(iter(proxies_for(url)), None), "verify": tls_context(), "trust_env": False}
    try:
        answer = httpx.request(method, url, timeout=_TEST_SECONDS, **way, **request)
        body = answer.json()
        if answer.is_success:
            return body[field] if field else ""
        cause = one_line(body.get("error") or body["message"], 200)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EverthreadError(f"{service} cannot be reached: {one_line(error)}.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise EverthreadError(f"What answers at that address is not {service}.") from None
    raise EverthreadError(f"{service} refused: {cause.removesuffix('.')}.")


ACCOUNTS = [
    Account(
        "matrix",
        "Matrix",
        f"Talk to the agent in Matrix, where it has an account of its own. {_NEXT}",
        [
            AccountField(
                "homeserver",
                "Homeserver",
                required=True,
                hint="Such as https://matrix.org",
                names_server=True,
            ),
            AccountField(
                "user", "The agent's user", required=True, hint="Such as @ever:matrix.org"
            ),
            AccountField("password", "Its password", "secret", required=True),
            AccountField("group_ids", "Ids of group rooms to answer in", "list", advanced=True),
            AccountField("bridge_ids", "Bots of your bridges", "list", advanced=True),
        ],
        _test_matrix,
    ),
    Account(
        "discord",
        "Discord",
        f"Talk to the agent in Discord, as a bot. {_NEXT}",
        [
            AccountField(
                "token",
                "Bot token",
                "secret",
                required=True,
                hint="From the Bot page of your application, in Discord's developer portal",
            ),
            AccountField("group_ids", "Ids of server channels to answer in", "list", advanced=True),
        ],
        _test_discord,
    ),
]
"""Each is named as its channel is."""
