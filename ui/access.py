"""The owner's token, the cookies that stand for it, and the limit on guessing."""

import hashlib
import hmac
import secrets
import time
from collections import OrderedDict

from filelock import FileLock
from starlette.requests import HTTPConnection

from ..agent import Agent
from ..config.paths import Home, write_private
from .devices import SESSION_SECONDS, Sessions

HOST_ONLY = "__Host-"
GUESSES = 10
GUESS_SECONDS = 60
_REMEMBERED_CLIENTS = 10_000


def owner_token(agent: Agent) -> str:
    """`web.token`, or else the one generated for this home."""
    chosen = agent.settings.web.token
    return chosen.get_secret_value() if chosen else _home_secret(agent.home)


def _home_secret(home: Home) -> str:
    path = (home.parent or home).token
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and path.read_text(encoding="utf-8-sig").strip()):
            write_private(path, secrets.token_urlsafe(32))
        return path.read_text(encoding="utf-8-sig").strip()


class Credentials:
    """Checks the token, and signs and checks the cookies that stand for it."""

    def __init__(self, of: Agent | Home) -> None:
        """A member's home is enough, since their token is never a setting."""
        home = of if isinstance(of, Home) else of.home
        self._token = _home_secret(home) if isinstance(of, Home) else owner_token(of)
        # With the home's secret in the key, a forged cookie is no way to try out tokens.
        self._key = f"{_home_secret(home)} {self._token}".encode()
        # Browsers share cookies between ports, so each home needs a name of its own.
        self.cookie_name = f"everthread-{self._sign('name')[:8]}"
        self.sessions = Sessions(home)

    def end_sessions_of_old_token(self) -> None:
        """Their cookies are void already. This ends their pushes, and takes them off the list."""
        self.sessions.end_all_if_changed(self._sign("fingerprint"))

    def is_token(self, offered: str) -> bool:
        return hmac.compare_digest(offered.strip().encode(), self._token.encode())

    def cookie(self, visit: HTTPConnection, session: str | None) -> str:
        """The `Set-Cookie` that keeps this browser in the session, or with None takes it out."""
        seconds = SESSION_SECONDS if session else 0
        value = self.issue("cookie", seconds, session) if session else ""
        cookie = f"{self.cookie_name}={value}; HttpOnly; Max-Age={seconds}; Path=/; SameSite=lax"
        # The prefix keeps an app on a subdomain from setting a cookie in this one's place.
        return f"{HOST_ONLY}{cookie}; Secure" if visit.url.is_secure else cookie

    def session_in(self, visit: HTTPConnection) -> str | None:
        names = (f"{HOST_ONLY}{self.cookie_name}", self.cookie_name)
        return next(filter(None, (self.session_of(visit.cookies.get(n, "")) for n in names)), None)

    def issue(self, purpose: str, seconds: int, session: str) -> str:
        """A proof that the bearer has this session, good for one purpose."""
        claim = f"{int(time.time()) + seconds}.{session}"
        return f"{claim}.{self._sign(f'{purpose} {claim}')}"

    def session_of(self, offered: str, purpose: str = "cookie") -> str | None:
        """The session that a proof was issued to, unless either has ended."""
        claim, _, signature = offered.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._sign(f"{purpose} {claim}").encode()):
            return None
        expiry, _, session = claim.partition(".")
        return session if self.sessions.is_open(session) and int(expiry) > time.time() else None

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), hashlib.sha256).hexdigest()


class GuessLimiter:
    """Counts different wrong tokens, so a program that repeats an old one locks nobody out."""

    def __init__(self) -> None:
        self._wrong: OrderedDict[str, dict[int, float]] = OrderedDict()

    def is_exhausted(self, client: str) -> bool:
        return len(self._recent(client)) >= GUESSES

    def note(self, client: str, token: str) -> None:
        self._wrong[client] = self._recent(client) | {hash(token): time.monotonic()}
        self._wrong.move_to_end(client)
        if len(self._wrong) > _REMEMBERED_CLIENTS:
            self._wrong.popitem(last=False)

    def _recent(self, client: str) -> dict[int, float]:
        since = time.monotonic() - GUESS_SECONDS
        return {token: at for token, at in self._wrong.get(client, {}).items() if at > since}
