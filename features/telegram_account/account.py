"""What the set-up of a Telegram user account asks for. Telethon is imported when it is used."""

from ...config.accounts import Account, AccountField, AccountSignIn
from ...config.paths import Home
from ...config.settings import Settings


def _test(home: Home, settings: Settings) -> str:
    from .signing_in import try_account

    return try_account(home, settings.telegram_account)


def _sign_in(home: Home, settings: Settings) -> AccountSignIn | None:
    from .signing_in import begin_sign_in

    return begin_sign_in(home, settings.telegram_account)


def _sign_out(home: Home, settings: Settings) -> str:
    from .signing_in import sign_out

    return sign_out(home, settings.telegram_account)


_FROM = "From my.telegram.org, under API development tools."
TELEGRAM_ACCOUNT = Account(
    "telegram_account",
    "Telegram account",
    "Chats that you pick in your own account flow into memory; or the agent talks from its own.",
    [
        AccountField("phone", "Phone number", required=True, hint="With its country, like +49…"),
        AccountField(
            "whose",
            "Whose account it is",
            "choice",
            hint="Yours is only followed. The agent's answers you, once you have paired.",
            choices=("owner", "agent"),
        ),
        AccountField("api_id", "API id", required=True, hint=_FROM),
        AccountField("api_hash", "API hash", "secret", required=True),
        AccountField(
            "password", "Two-step password", "secret", hint="If it has one. It is not saved."
        ),
        AccountField("follow", "Chats to follow", "list", hint="By name, @username or id."),
        AccountField("group_ids", "Ids of groups to answer in", "list", advanced=True),
    ],
    _test,
    _sign_in,
    _sign_out,
)
