"""The companions that may dial in. Each has a folder in its person's home.

Requests and receipts pass through that folder, so a turn in any process can reach the socket
that `serve` holds, and removing the folder revokes the token everywhere.
"""

import asyncio
import hashlib
import hmac
import os
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...config.errors import InputError
from ...config.limits import checked_file_name
from ...config.paths import Home, write_private
from .bars import Bar
from .protocol import DesktopReceipt, DesktopRequest, DesktopStatus

POLL_SECONDS = 0.25
_ALIVE_SECONDS = 10
_GRACE_SECONDS = 15
_BAR_SECONDS = 120


@dataclass(frozen=True)
class CompanionLink:
    """One companion, as the server knows it."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def accepts(self, token: str) -> bool:
        try:
            return hmac.compare_digest((self.folder / "token").read_text("utf-8"), _digest(token))
        except OSError:
            return False

    def status(self) -> DesktopStatus | None:
        """What is switched on there. None if it is not connected."""
        path = self.folder / "status"
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime < _ALIVE_SECONDS:
                return DesktopStatus.model_validate_json(path.read_bytes())
        return None

    def describe(self) -> str:
        if not (status := self.status()):
            return "not connected"
        state = "paused" if status.paused else f"on: {', '.join(status.abilities) or 'nothing'}"
        return f"{state}; captures wait there" if status.is_behind else state

    def may_be_behind(self) -> bool:
        """Whether that desktop may hold captures that have not arrived."""
        status = self.status()
        return not status or status.is_behind

    def add_bar(self, bar: Bar) -> None:
        with suppress(FileNotFoundError):
            write_private(self.folder / f"bar-{secrets.token_hex(8)}", bar.model_dump_json())

    def bars(self) -> list[Bar]:
        found = []
        for path in self.folder.glob("bar-*"):
            with suppress(FileNotFoundError):
                found.append(Bar.model_validate_json(path.read_bytes()))
        return found

    def drop_bars(self, older_than: float) -> None:
        """A short phrase could be guessed from its hash, so none is kept longer than needed."""
        for path in self.folder.glob("bar-*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > older_than:
                    path.unlink()

    def report(self, status: DesktopStatus | None) -> None:
        """Say that it is connected, for the next few seconds, or that it no longer is."""
        with suppress(FileNotFoundError):
            if status:
                write_private(self.folder / "status", status.model_dump_json())
            else:
                (self.folder / "status").unlink()

    def keep_alive(self, status: DesktopStatus) -> None:
        try:
            os.utime(self.folder / "status")
        except FileNotFoundError:  # An earlier socket of this companion has just closed.
            self.report(status)
        if not status.is_behind:
            self.drop_bars(_BAR_SECONDS)

    async def ask(self, request: DesktopRequest) -> DesktopReceipt:
        """Have the request sent, once, and wait for its receipt."""
        asked, waiting, answered = (
            self.folder / f"{request.id}.{end}" for end in ("request", "waiting", "receipt")
        )
        try:
            waiting.touch()
            await asyncio.to_thread(write_private, asked, request.model_dump_json())
            async with asyncio.timeout(request.seconds + _GRACE_SECONDS):
                while not answered.exists():
                    await asyncio.sleep(POLL_SECONDS / 5)
            return DesktopReceipt.model_validate_json(answered.read_bytes())
        except (TimeoutError, FileNotFoundError):
            raise InputError(
                f"{self.name} gave no receipt. It may or may not have been done: "
                "check before you ask again."
            ) from None
        finally:
            for path in (asked, waiting, answered):
                path.unlink(missing_ok=True)

    def take_requests(self) -> list[str]:
        """The requests to send now. Whoever deletes a file is the only one to send it."""
        taken = []
        for path in self.folder.glob("*.request"):
            with suppress(FileNotFoundError):
                text, age = path.read_text("utf-8"), time.time() - path.stat().st_mtime
                path.unlink()
                if age < _GRACE_SECONDS:  # An approval does not wait for a desktop to come back.
                    taken.append(text)
        return taken

    def answer(self, receipt: DesktopReceipt) -> None:
        if (self.folder / f"{receipt.id}.waiting").exists():
            write_private(self.folder / f"{receipt.id}.receipt", receipt.model_dump_json())

    def drop_messages(self) -> None:
        """Delete what a process that was killed has left."""
        for path in self.folder.glob("?*.*"):
            path.unlink(missing_ok=True)


class CompanionLinks:
    """Makes, lists and revokes one person's companions. Only a token's hash is kept."""

    def __init__(self, home: Home) -> None:
        self._home, self._folder = home, home.root / "companions"

    def all(self) -> list[CompanionLink]:
        return [CompanionLink(path.parent) for path in sorted(self._folder.glob("*/token"))]

    def add(self, name: str) -> str:
        """A token for the desktop of this name. Any earlier one of that name ends."""
        if self._home.parent:
            raise InputError("A companion connects to the main agent, not to a forked one.")
        folder = self._folder / checked_file_name(name, "companion")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        write_private(folder / "token", _digest(token := f"etc_{secrets.token_urlsafe(32)}"))
        return token

    def revoke(self, name: str) -> None:
        if not (link := next((each for each in self.all() if each.name == name), None)):
            raise InputError(f"There is no companion named {name!r}.")
        (link.folder / "token").unlink()
        shutil.rmtree(link.folder, ignore_errors=True)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
