"""The owner's token, the browsers that are signed in, and the limit on guessing."""

import asyncio
import hashlib
import hmac
import secrets
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..agent import Agent
from ..config.paths import write_private

SESSION_SECONDS = 90 * 24 * 3600
_SIGN_OUT_POLL_SECONDS = 0.5
GUESSES = 10
GUESS_SECONDS = 60
_REMEMBERED_CLIENTS = 10_000


class Sessions:
    """The browsers that are signed in. Each has a file, so a sign-out holds in every process.

    An id is no secret: it counts only under a signature.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def begin(self, session: str | None = None) -> str:
        """Open a session, or renew the one given."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - SESSION_SECONDS:
                    path.unlink()
        session = session or secrets.token_hex(16)
        (self._folder / session).touch()
        return session

    def is_open(self, session: str) -> bool:
        return session.isalnum() and (self._folder / session).exists()

    def end(self, session: str) -> None:
        (self._folder / session).unlink(missing_ok=True)

    def until_signed_out(self, session: str, app: ASGIApp) -> ASGIApp:
        """The app, with its streams and WebSockets cut off when the session ends."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            watcher: asyncio.Task[None] | None = None
            cutoff = asyncio.timeout(None)

            async def send_while_open(message: Message) -> None:
                nonlocal watcher
                if watcher and not self.is_open(session):
                    await asyncio.Future()  # Nothing more goes out, and the cut is about to come.
                if message.get("more_body") or message["type"] == "websocket.accept":
                    watcher = watcher or asyncio.create_task(self._cut_at_end(session, cutoff))
                await send(message)

            try:
                async with cutoff:
                    await app(scope, receive, send_while_open)
            except TimeoutError:
                if not cutoff.expired():
                    raise
                is_http = scope["type"] == "http"
                with suppress(RuntimeError):  # A file that is cut short cannot end well.
                    await send({"type": "http.response.body" if is_http else "websocket.close"})
            finally:
                if watcher:
                    watcher.cancel()

        return guarded

    async def _cut_at_end(self, session: str, cutoff: asyncio.Timeout) -> None:
        while self.is_open(session):
            await asyncio.sleep(_SIGN_OUT_POLL_SECONDS)
        cutoff.reschedule(0)


def owner_token(agent: Agent) -> str:
    """`web.token`, or else the one generated for this home."""
    chosen = agent.settings.web.token
    return chosen.get_secret_value() if chosen else _home_secret(agent)


def _home_secret(agent: Agent) -> str:
    path = (agent.home.parent or agent.home).root / "web-token"
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and path.read_text(encoding="utf-8-sig").strip()):
            write_private(path, secrets.token_urlsafe(32))
        return path.read_text(encoding="utf-8-sig").strip()


class Credentials:
    """Checks the token, and signs and checks the cookies that stand for it."""

    def __init__(self, agent: Agent) -> None:
        self._token = owner_token(agent)
        # With the home's secret in the key, a forged cookie is no way to try out tokens.
        self._key = f"{_home_secret(agent)} {self._token}".encode()
        # Browsers share cookies between ports, so each home needs a name of its own.
        self.cookie_name = f"everthread-{self._sign('name')[:8]}"
        self.sessions = Sessions((agent.home.parent or agent.home).root / "web-sessions")

    def is_token(self, offered: str) -> bool:
        return hmac.compare_digest(offered.strip().encode(), self._token.encode())

    def new_cookie(self, session: str | None = None) -> str:
        return self.issue("cookie", SESSION_SECONDS, self.sessions.begin(session))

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
