"""The channels besides Telegram, and the accounts of all. A library is imported only when used."""

import pkgutil
from typing import Any

from ....config.accounts import Account, AccountField, AccountSignIn
from ....config.errors import EverthreadError, SettingsError, one_line
from ....config.network import proxies_for, tls_context
from ....config.paths import Home
from ....config.settings import Settings
from ....features.mail.account import MAIL_ACCOUNT
from ..channel import Channel, ChannelSetup

_TEST_SECONDS = 20
_NEXT = "Then pair your own account, with `everthread channels pair`."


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


def setup_email(settings: Settings) -> ChannelSetup | None:
    section = settings.email
    if not section.address:
        return None

    def open_channel() -> Channel:
        from .email import EmailChannel

        _refuse_the_owners_mailbox(settings)
        return EmailChannel(section)

    return ChannelSetup(open_channel, [each.lower() for each in section.owner_ids], 0)


def setup_telegram_account(settings: Settings) -> ChannelSetup | None:
    section = settings.telegram_account
    if not (section.is_set_up and section.whose == "agent"):
        return None

    def open_channel() -> Channel:
        from .telegram_account import TelegramAccountChannel

        return TelegramAccountChannel(section)

    owner_ids = [str(each) for each in section.owner_ids]
    return ChannelSetup(open_channel, owner_ids, section.burst_seconds, section.verbose)


def _refuse_the_owners_mailbox(settings: Settings) -> None:
    if (settings.email.address or "").lower() == (settings.mail.address or "").lower():
        raise SettingsError("That is your own mailbox. The agent needs another address.")


def _test_email(home: Home, settings: Settings) -> str:
    from .email import try_mailbox

    _refuse_the_owners_mailbox(settings)
    return try_mailbox(home, settings.email)


def _sign_in_to_email(_: Home, settings: Settings) -> AccountSignIn | None:
    from ....tools.mail.login import begin_sign_in

    return begin_sign_in(settings.email) if settings.email.client_id else None


def _test_telegram(_: Home, settings: Settings) -> str:
    return pkgutil.resolve_name("everthread.telegram_bot.api:try_token")(settings.telegram)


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
        "telegram",
        "Telegram",
        f"Talk to the agent in Telegram, as a bot. {_NEXT}",
        [
            AccountField(
                "token",
                "Bot token",
                "secret",
                required=True,
                hint="In Telegram, send /newbot to @BotFather. It answers with the token.",
            ),
            AccountField("group_ids", "Ids of groups to answer in", "list", advanced=True),
            AccountField("api_url", "Bot API server", names_server=True, advanced=True),
        ],
        _test_telegram,
    ),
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
    Account(
        "email",
        "The agent's e-mail",
        "Write or forward to an address of the agent's own, once you have paired yours.",
        [
            *(each for each in MAIL_ACCOUNT.fields if each.key not in ("name", "folders")),
            AccountField("name", "The agent's name", advanced=True),
            AccountField(
                "trusted_server",
                "Server that vouches for senders",
                hint="Its name in Authentication-Results. Without it, mail needs a DKIM signature.",
                advanced=True,
            ),
        ],
        _test_email,
        _sign_in_to_email,
    ),
]
"""Each is named as its channel is."""
