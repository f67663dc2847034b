"""What the set-up of the mail account asks for, and how it is tried."""

from ...config.accounts import Account, AccountField, AccountSignIn
from ...config.errors import SettingsError
from ...config.mail import MAIL_PROVIDERS
from ...config.paths import Home
from ...config.settings import Settings
from ...config.wording import counted

_IF_UNKNOWN = "Leave it empty for a large provider."


def _test(home: Home, settings: Settings) -> str:
    from ...tools.mail.imap import open_mailbox
    from ...tools.mail.login import MailLogin
    from ...tools.mail.smtp import open_smtp
    from .syncing import chosen_folders

    if home.parent:
        raise SettingsError("Only the main agent has the mail account.")
    login, missing = MailLogin(settings.mail), list[str]()
    with open_mailbox(login) as mailbox:
        folders = [mailbox.look_at(each) for each in chosen_folders(mailbox, login, missing)]
    if missing:
        raise SettingsError(" ".join(missing))
    held = ", ".join(f"{counted(each.count, 'mail')} in {each.name}" for each in folders)
    reading = f"{settings.mail.address} has {held or 'no chosen folder'}"
    if not (settings.mail.smtp_url or settings.mail.preset.smtp_url):
        return f"{reading}; to send, set mail.smtp_url"
    with open_smtp(login):
        return f"{reading}, and can send through {login.server('smtp')}"


def _sign_in(_: Home, settings: Settings) -> AccountSignIn | None:
    from ...tools.mail.login import begin_sign_in

    return begin_sign_in(settings.mail) if settings.mail.client_id else None


MAIL_ACCOUNT = Account(
    "mail",
    "Mail",
    "Your inbox and sent mail flow into memory, and the agent can answer with your approval.",
    [
        AccountField("address", "Address", required=True, names_server=True),
        AccountField(
            "password",
            "App password",
            "secret",
            hint="Large providers want an app password, made in your account's security settings.",
        ),
        AccountField("name", "Your name", hint="It is shown beside your address."),
        AccountField(
            "imap_url",
            "IMAP server",
            hint=f"Like imaps://mail.example.org. {_IF_UNKNOWN}",
            names_server=True,
        ),
        AccountField(
            "smtp_url",
            "SMTP server",
            hint=f"Like smtps://mail.example.org. {_IF_UNKNOWN}",
            names_server=True,
        ),
        AccountField("folders", "Folders to remember", "list"),
        AccountField(
            "provider",
            "Provider",
            "choice",
            hint="For a domain of your own at one of these.",
            choices=tuple(MAIL_PROVIDERS),
            names_server=True,
            advanced=True,
        ),
        AccountField("username", "User name", hint="If it is not the address.", advanced=True),
        AccountField(
            "client_id",
            "OAuth client id",
            hint="To sign in to Google or Microsoft in the browser, in place of a password.",
            names_server=True,
            advanced=True,
        ),
        AccountField("client_secret", "OAuth client secret", "secret", advanced=True),
    ],
    _test,
    _sign_in,
)
