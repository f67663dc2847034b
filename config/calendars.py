"""The settings of calendars and address books."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from .network import is_loopback
from .sections import ClockTime, SettingsSection

_CALENDAR_SERVERS = {"icloud": "caldav.icloud.com", "fastmail": "caldav.fastmail.com"}
_CONTACT_SERVERS = {"icloud": "contacts.icloud.com", "fastmail": "carddav.fastmail.com"}


def _server(given: str, presets: dict[str, str]) -> str:
    url = presets.get(given.strip().lower(), given.strip())
    address = urlsplit(url if "://" in url else f"https://{url}")
    is_local = address.scheme == "http" and is_loopback(address.hostname or "")
    if not address.hostname or not (address.scheme == "https" or is_local):
        raise ValueError("it must start with https://, since the password is sent there")
    if address.username:
        raise ValueError("give the user and the password apart from the address")
    return address.geturl()


def _subscription(given: SecretStr) -> SecretStr:
    scheme, _, rest = given.get_secret_value().strip().partition("://")
    if not rest or scheme.lower() not in ("http", "https", "webcal", "webcals"):
        raise ValueError("it must start with https:// or webcal://")
    return SecretStr(f"{'http' if scheme.lower() == 'http' else 'https'}://{rest}")


class DavSettings(SettingsSection):
    """[contacts]: a CardDAV account."""

    url: Annotated[str, AfterValidator(lambda x: _server(x, _CONTACT_SERVERS))] | None = None
    """The server, or `icloud` or `fastmail`. HTTPS, unless it is on this machine."""
    user: str = ""
    """The account's name."""
    password: SecretStr | None = None
    """Its password."""


class CalendarSettings(DavSettings):
    """[calendar]: a CalDAV account, and calendars that are only read."""

    url: Annotated[str, AfterValidator(lambda x: _server(x, _CALENDAR_SERVERS))] | None = None
    """The server, or `icloud` or `fastmail`. HTTPS, unless it is on this machine."""
    subscriptions: tuple[Annotated[SecretStr, AfterValidator(_subscription)], ...] = ()
    """`https://` or `webcal://` addresses. They are secret, since each opens a calendar."""
    default: str = ""
    """The calendar for new events. Unset, the first that can be written to."""
    day_from: ClockTime = "09:00"
    """From when free time is looked for."""
    day_until: ClockTime = "18:00"
    """Until when."""
