"""Where an account's servers are, and the password or OAuth token that opens them."""

import base64
import hashlib
import secrets
import threading
import time
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

from ...config.accounts import AccountSignIn
from ...config.editing import update_settings
from ...config.errors import EverthreadError, InputError, SettingsError, one_line
from ...config.loading import read_file
from ...config.mail import MailboxSettings
from ...config.network import is_loopback, tls_context
from ...config.paths import Home

TIMEOUT_SECONDS = 30
AFTER_A_REFUSAL_SECONDS = 1_800
"""A provider locks an account whose wrong password is tried again and again."""

S = TypeVar("S", bound=MailboxSettings, covariant=True)

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_REDIRECT = "http://localhost"


class MailError(EverthreadError):
    """A mail server could not be reached, or would not do what was asked."""

    def __init__(self, summary: str, answer: object = "") -> None:
        """`summary` is in our own words, and `answer` in the server's."""
        super().__init__(f"{summary} ({one_line(answer, 200)})" if answer else summary)
        self.summary = summary


class MailLoginRefused(MailError):
    """The password or the token is not accepted, so trying again soon is of no use."""


@dataclass(frozen=True)
class MailServer:
    """An IMAP or SMTP server."""

    host: str
    port: int
    security: Literal["tls", "starttls", "none"]
    username: str

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class MailLogin(Generic[S]):
    """The servers and the secret of one account. It keeps an OAuth access token while it lasts."""

    def __init__(self, settings: S, home: Home | None = None) -> None:
        """With `home`, a refresh token that the provider replaces is saved there."""
        self.settings, self._home = settings, home
        self._lock, self._access, self._expires = threading.Lock(), "", 0.0

    @property
    def uses_oauth(self) -> bool:
        return bool(self.settings.refresh_token)

    def server(self, protocol: Literal["imap", "smtp"]) -> MailServer:
        settings, key = self.settings, f"{protocol}_url"
        url = urlsplit(getattr(settings, key) or getattr(settings.preset, key))
        if not url.hostname:
            example = f"{protocol}s://mail.example.org"
            raise SettingsError(f"Set {settings.section}.{key}, such as {example}.")
        plain = "none" if is_loopback(url.hostname) else "starttls"
        return MailServer(
            url.hostname,
            url.port or _PORTS[url.scheme],
            "tls" if url.scheme.endswith("s") else plain,
            unquote(url.username or "") or settings.username or settings.address or "",
        )

    def secret(self) -> str:
        """The password, or an access token."""
        if not (refresh := self.settings.refresh_token):
            if not self.settings.password:
                advice = connect_again(self.settings)
                raise SettingsError(f"The mail account has no password. {advice}")
            return self.settings.password.get_secret_value()
        with self._lock:
            if time.time() >= self._expires:
                self._refresh(refresh.get_secret_value())
            return self._access

    def refusal(self, server: MailServer, answer: object) -> MailLoginRefused:
        self._expires = 0
        what = "sign-in" if self.uses_oauth else "password"
        advice = "" if self.uses_oauth else self.settings.preset.advice
        refused = f"{server} refuses the {what} of {server.username}."
        said = [refused, advice, connect_again(self.settings)]
        return MailLoginRefused(" ".join(filter(None, said)), answer)

    def _refresh(self, token: str) -> None:
        given = _request_token(self.settings, grant_type="refresh_token", refresh_token=token)
        self._access = given["access_token"]
        self._expires = time.time() + float(given.get("expires_in", 3600)) - 120
        if self._home and (newer := given.get("refresh_token", token)) != token:
            saved = read_file(self._home.config).get(section := self.settings.section, {})
            if saved.get("refresh_token") == token:
                update_settings(self._home, {f"{section}.refresh_token": newer})


def connect_again(settings: MailboxSettings) -> str:
    return (
        f"Run `everthread accounts connect {settings.section}`, or see Settings in the dashboard."
    )


def begin_sign_in(settings: MailboxSettings) -> AccountSignIn:
    """OAuth's code flow with PKCE. The owner brings back the address that holds the code."""
    if not (page := settings.authorize_url or settings.preset.authorize_url):
        raise SettingsError("This provider's sign-in is not known. Use an app password.")
    verifier, state = secrets.token_urlsafe(48), secrets.token_urlsafe(16)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    query = {
        "response_type": "code",
        "client_id": settings.client_id,
        "redirect_uri": _REDIRECT,
        "scope": settings.scope or settings.preset.scope,
        "login_hint": settings.address,
        "state": state,
        "code_challenge": challenge.decode().rstrip("="),
        "code_challenge_method": "S256",
    }

    def finish(address: str) -> dict[str, str]:
        answer = {key: values[0] for key, values in parse_qs(address.partition("?")[2]).items()}
        if answer.get("state") != state:
            raise InputError(
                "That is not the address at which this sign-in ended. Copy all of it from the "
                f"browser: it starts with {_REDIRECT} and holds `state=`."
            )
        if "code" not in answer:
            raise MailLoginRefused("Access was not allowed.", answer.get("error"))
        given = _request_token(
            settings,
            grant_type="authorization_code",
            code=answer["code"],
            redirect_uri=_REDIRECT,
            code_verifier=verifier,
        )
        if "refresh_token" not in given:
            raise MailLoginRefused(f"No lasting access was given. Check {settings.section}.scope.")
        return {"refresh_token": given["refresh_token"]}

    return AccountSignIn(f"{page}{'&' if '?' in page else '?'}{urlencode(query)}", finish)


def _request_token(settings: MailboxSettings, **form: str) -> dict[str, str]:
    import httpx

    url = urlsplit(settings.token_url or settings.preset.token_url)
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise SettingsError(f"{settings.section}.token_url must start with https://.")
    form["client_id"] = settings.client_id or ""
    if settings.client_secret:
        form["client_secret"] = settings.client_secret.get_secret_value()
    try:
        answer = httpx.post(url.geturl(), data=form, timeout=TIMEOUT_SECONDS, verify=tls_context())
        given = dict(answer.json())
    except (httpx.HTTPError, ValueError, TypeError) as error:
        raise MailError(f"{url.hostname} gave no token for the mail account.", error) from None
    if "access_token" in given:
        return given
    if answer.status_code in (400, 401):
        refused = f"{url.hostname} refuses the sign-in to the mail account."
        raise MailLoginRefused(f"{refused} {connect_again(settings)}", given.get("error"))
    raise MailError(f"{url.hostname} gave no token for the mail account.", answer.status_code)
