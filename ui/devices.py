"""The devices that are signed in, and the one-time codes that pair a new one."""

import asyncio
import hashlib
import os
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..config.errors import InputError
from ..config.paths import Home, write_private

SESSION_SECONDS = 90 * 24 * 3600
PAIRING_MINUTES = 5
INVITATION_DAYS = 7
BEARER_SESSION = "bearer"
"""The session of programs, which send the token and never sign out."""

_SIGN_OUT_POLL_SECONDS = 0.5
_SHORT_ID = 8
_CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # None that is easily taken for another.
# The first that matches counts, since browsers name one another.
_BROWSERS = {
    "Edg": "Edge",
    "OPR/": "Opera",
    "SamsungBrowser": "Samsung Internet",
    "Firefox|FxiOS": "Firefox",
    "Chrome|CriOS": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = {
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Android": "Android",
    "CrOS": "ChromeOS",
    "Windows": "Windows",
    "Macintosh": "Mac",
    "Linux": "Linux",
}


@dataclass(frozen=True)
class SignedInDevice:
    """A browser or an installed app with an open session."""

    id: str
    name: str
    last_used: datetime
    notified: bool
    """Whether it gets push notifications."""


class Sessions:
    """The browsers that are signed in. Each has a file, so a sign-out holds in every process.

    An id is no secret: it counts only under a signature.
    """

    def __init__(self, home: Home) -> None:
        self.folder = (home.parent or home).root / "web-sessions"

    def file(self, kind: str, name: str) -> Path:
        """A file that belongs to this machine's server, and so is never exported."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        (self.folder / kind).mkdir(exist_ok=True)
        return self.folder / kind / name

    def begin(self, session: str | None = None, user_agent: str = "") -> str:
        """Open a session, or renew the one given."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for expired in self._ids() - {each.id for each in self.devices()} - {BEARER_SESSION}:
            self.end(expired)
        session = session or secrets.token_hex(16)
        write_private(self.folder / session, _device_name(user_agent))
        return session

    def note_use(self, session: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self.folder / session)

    def devices(self) -> list[SignedInDevice]:
        """The most recently used first."""
        found = []
        for session in self._ids() - {BEARER_SESSION}:
            with suppress(FileNotFoundError):
                path = self.folder / session
                if (used := path.stat().st_mtime) > time.time() - SESSION_SECONDS:
                    name = path.read_text(encoding="utf-8") or _device_name("")
                    notified = (self.folder / "push" / session).exists()
                    found.append(
                        SignedInDevice(session, name, datetime.fromtimestamp(used, UTC), notified)
                    )
        return sorted(found, key=lambda each: each.last_used, reverse=True)

    def sign_out(self, device_id: str) -> SignedInDevice:
        """End the session with this id, of which the first characters are enough."""
        for device in self.devices():
            if len(device_id) >= _SHORT_ID and device.id.startswith(device_id):
                self.end(device.id)
                return device
        raise InputError(f"No device with the id {device_id!r} is signed in.")

    def is_open(self, session: str) -> bool:
        return session.isalnum() and (self.folder / session).is_file()

    def end(self, session: str) -> None:
        (self.folder / session).unlink(missing_ok=True)
        (self.folder / "push" / session).unlink(missing_ok=True)

    def end_all_if_changed(self, fingerprint: str) -> None:
        """Sign every device out if the token is another than at the last call."""
        last = self.file("token", "fingerprint")
        if last.exists() and last.read_text(encoding="utf-8") != fingerprint:
            for session in self._ids():
                self.end(session)
            self._drop_codes()
        write_private(last, fingerprint)

    def new_code(self, extra_seconds: float = 0) -> str:
        """A code that signs in one device, within a few minutes. Any earlier one is void."""
        self._drop_codes()
        code = "-".join("".join(secrets.choice(_CODE_LETTERS) for _ in range(4)) for _ in range(3))
        (path := self._file_of_code(code)).touch()
        os.utime(path, (made := time.time() + extra_seconds, made))
        return code

    def has_code(self, typed: str) -> bool:
        return self._file_of_code(typed).exists()

    def use_code(self, typed: str) -> bool:
        path = self._file_of_code(typed)
        try:
            age = time.time() - path.stat().st_mtime
            path.unlink()  # Of two who try at once, this fails for one.
        except FileNotFoundError:
            return False
        return age < PAIRING_MINUTES * 60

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

    def _ids(self) -> set[str]:
        return {path.name for path in self.folder.glob("*") if self.is_open(path.name)}

    def _file_of_code(self, code: str) -> Path:
        letters = re.sub(r"[^A-Z0-9]", "", code.upper())
        return self.file("pairing", hashlib.sha256(letters.encode()).hexdigest())

    def _drop_codes(self) -> None:
        for path in self.folder.glob("pairing/*"):
            path.unlink(missing_ok=True)


def pairing_link(url: str, code: str) -> str:
    # A fragment is sent to no server, so no proxy logs the code and no link preview uses it up.
    return f"{url}/#pair={code}"


def invitation_link(member: Home, url: str) -> str:
    """A link that signs one browser in as this member."""
    return pairing_link(url, Sessions(member).new_code(INVITATION_DAYS * 24 * 3600))


def short_id(device: SignedInDevice) -> str:
    return device.id[:_SHORT_ID]


def _device_name(user_agent: str) -> str:
    browser, system = (
        next((name for pattern, name in names.items() if re.search(pattern, user_agent)), None)
        for names in (_BROWSERS, _SYSTEMS)
    )
    return " on ".join(filter(None, [browser or "A browser", system]))
