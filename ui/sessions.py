"""The browsers that are signed in. Each has a file, so a sign-out holds in every process."""

import asyncio
import secrets
import time
from contextlib import suppress
from pathlib import Path

from starlette.types import ASGIApp, Message, Receive, Scope, Send

SESSION_SECONDS = 90 * 24 * 3600
_LOOK_SECONDS = 0.5


class Sessions:
    """An id is no secret: it counts only under a signature."""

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

    def within(self, session: str, app: ASGIApp) -> ASGIApp:
        """The app, with its streams and WebSockets cut off when the session ends."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            watching: asyncio.Task[None] | None = None
            term = asyncio.timeout(None)

            async def send_while_open(message: Message) -> None:
                nonlocal watching
                if watching and not self.is_open(session):
                    await asyncio.Future()  # Nothing more goes out, and the cut is about to come.
                if message.get("more_body") or message["type"] == "websocket.accept":
                    watching = watching or asyncio.create_task(self._cut_at_end(session, term))
                await send(message)

            try:
                async with term:
                    await app(scope, receive, send_while_open)
            except TimeoutError:
                if not term.expired():
                    raise
                is_http = scope["type"] == "http"
                with suppress(RuntimeError):  # A file that is cut short cannot end well.
                    await send({"type": "http.response.body" if is_http else "websocket.close"})
            finally:
                if watching:
                    watching.cancel()

        return guarded

    async def _cut_at_end(self, session: str, term: asyncio.Timeout) -> None:
        while self.is_open(session):
            await asyncio.sleep(_LOOK_SECONDS)
        term.reschedule(0)
