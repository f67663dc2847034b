"""The settings of the mail account, and the servers of the large providers."""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from .sections import SettingsSection, Url

ADDRESS = re.compile(r"[^\s@<>,;:\"()\[\]\\]+@[\w.-]+")


@dataclass(frozen=True)
class MailProvider:
    """Where a provider's servers are, and how one signs in to them."""

    imap_url: str = ""
    smtp_url: str = ""
    domains: str = ""
    """A pattern for the domains of its addresses."""
    advice: str = ""
    """For an owner whose password is refused."""
    files_sent_mail: bool = False
    """Whether it puts a copy of what is sent into Sent by itself."""
    authorize_url: str = ""
    token_url: str = ""
    scope: str = ""


_MICROSOFT = "https://login.microsoftonline.com/common/oauth2/v2.0"
_APP_PASSWORD = "It takes an app password, not the one that you sign in with."
MAIL_PROVIDERS = {
    "gmail": MailProvider(
        "imaps://imap.gmail.com",
        "smtps://smtp.gmail.com",
        r"gmail\.com|googlemail\.com",
        f"{_APP_PASSWORD} Make one at myaccount.google.com/apppasswords.",
        files_sent_mail=True,
        authorize_url="https://accounts.google.com/o/oauth2/v2/auth"
        "?access_type=offline&prompt=consent",
        token_url="https://oauth2.googleapis.com/token",
        scope="https://mail.google.com/",
    ),
    "outlook": MailProvider(
        "imaps://outlook.office365.com",
        "smtp://smtp.office365.com:587",
        r"(outlook|hotmail|live|msn)\.(com?\.)?\w+",
        "Microsoft takes no passwords here: give a client_id, and sign in.",
        files_sent_mail=True,
        authorize_url=f"{_MICROSOFT}/authorize",
        token_url=f"{_MICROSOFT}/token",
        scope="offline_access https://outlook.office.com/IMAP.AccessAsUser.All "
        "https://outlook.office.com/SMTP.Send",
    ),
    "icloud": MailProvider(
        "imaps://imap.mail.me.com",
        "smtp://smtp.mail.me.com:587",
        r"(icloud|me|mac)\.com",
        _APP_PASSWORD,
    ),
    "yahoo": MailProvider(
        "imaps://imap.mail.yahoo.com",
        "smtps://smtp.mail.yahoo.com",
        r"(yahoo|ymail)\.(com?\.)?(?!jp)\w+",
        _APP_PASSWORD,
    ),
    "fastmail": MailProvider(
        "imaps://imap.fastmail.com", "smtps://smtp.fastmail.com", r"fastmail\.\w+", _APP_PASSWORD
    ),
    "gmx": MailProvider(
        "imaps://imap.gmx.net",
        "smtps://mail.gmx.net",
        r"gmx\.(de|net|at|ch)",
        "Switch IMAP on in its settings first.",
    ),
    "yandex": MailProvider(
        "imaps://imap.yandex.com", "smtps://smtp.yandex.com", r"(yandex|ya)\.\w+", _APP_PASSWORD
    ),
    "mailru": MailProvider(
        "imaps://imap.mail.ru", "smtps://smtp.mail.ru", r"(mail|inbox|list|bk)\.ru", _APP_PASSWORD
    ),
}
MailProviderName = Literal[
    "gmail", "outlook", "icloud", "yahoo", "fastmail", "gmx", "yandex", "mailru"
]


def _address(value: str) -> str:
    if not ADDRESS.fullmatch(value.strip()):
        raise ValueError("write an address like max@example.org")
    return value.strip()


def _server(protocol: str) -> AfterValidator:
    def checked(value: str) -> str:
        url = urlsplit(value.strip())
        if url.scheme not in (protocol, f"{protocol}s") or not url.hostname or url.port == 0:
            raise ValueError(f"write it like {protocol}s://mail.example.org")
        if url.password:
            raise ValueError("put the password in the setting `password`")
        return value.strip()

    return AfterValidator(checked)


MailAddress = Annotated[str, AfterValidator(_address)]


class MailboxSettings(SettingsSection):
    """The servers of a mailbox, and the keys to them."""

    section: ClassVar[str]

    address: MailAddress | None = None
    """The account."""
    name: str | None = None
    """Shown beside the address in what is sent."""
    username: str | None = None
    """For signing in. Unset, the address."""
    password: SecretStr | None = None
    """Usually an app password."""
    provider: MailProviderName | None = None
    """Whose servers to use. Unset, it follows from the address."""
    imap_url: Annotated[str, _server("imap")] | None = None
    """`imaps://` is TLS. `imap://` must offer STARTTLS, unless on loopback."""
    smtp_url: Annotated[str, _server("smtp")] | None = None
    """The same, with `smtps://` or `smtp://`."""
    client_id: str | None = None
    """Your own OAuth app, in place of a password."""
    client_secret: SecretStr | None = None
    """That app's secret."""
    refresh_token: SecretStr | None = None
    """Saved by the sign-in."""
    authorize_url: Url | None = None
    """For OAuth at another provider, or for one Microsoft tenant."""
    token_url: Url | None = None
    """The same, for its tokens."""
    scope: str | None = None
    """What the sign-in asks for there."""

    @property
    def preset(self) -> MailProvider:
        """The provider that is named, or else the one whose address or server this is."""
        if self.provider:
            return MAIL_PROVIDERS[self.provider]
        domain = (self.address or "").rpartition("@")[2].lower()
        for each in MAIL_PROVIDERS.values():
            if self.imap_url and urlsplit(self.imap_url).hostname == urlsplit(each.imap_url).netloc:
                return each
            if not self.imap_url and re.fullmatch(each.domains, domain):
                return each
        return MailProvider()


class MailSettings(MailboxSettings):
    """[mail]: the owner's account."""

    section: ClassVar[str] = "mail"

    folders: tuple[str, ...] = ("INBOX", "Sent")
    """What flows into memory. `Sent` and `Archive` are found under any name."""
    check_seconds: Annotated[float, Field(ge=1)] = 30
    """How often they are looked at."""
    extract: bool = True
    """Whether background work may show mail to a model."""
