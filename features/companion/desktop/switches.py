"""What the person at this desktop has switched on. The server can change none of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from pydantic import BaseModel

from ....config.companion import Ability
from ....config.errors import InputError, SettingsError
from ....config.paths import Home, write_private
from ..protocol import PATH


class DesktopSettings(BaseModel):
    """The file that the `companion` commands write."""

    url: str = ""
    token: str = ""
    abilities: list[Ability] = []
    paused: bool = False
    never: list[str] = []
    """Parts of the names of applications, or of windows' titles, that are never read."""
    folders: list[Path] = []
    headset: str = ""
    """The microphone that is the owner's own channel."""
    languages: str = "eng"

    def allows(self, ability: Ability) -> bool:
        return ability in self.abilities and not self.paused


class Switches:
    """The settings as they are now, so that a change holds at once in a running companion."""

    def __init__(self, home: Home) -> None:
        self.folder = home.root / "desktop"
        self._path, self.spool = self.folder / "settings.json", self.folder / "spool"
        self._read = b"{}", DesktopSettings()

    def now(self) -> DesktopSettings:
        try:
            if (data := self._path.read_bytes()) != self._read[0]:
                self._read = data, DesktopSettings.model_validate_json(data)
        except FileNotFoundError:
            return DesktopSettings()
        except ValueError:
            raise SettingsError(f"{self._path} is damaged. Delete it, and connect again.") from None
        return self._read[1]

    @contextmanager
    def changing(self) -> Iterator[DesktopSettings]:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            settings = self.now().model_copy(deep=True)
            yield settings
            write_private(self._path, settings.model_dump_json(indent=2))


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def socket_address(url: str) -> str:
    """The address to dial for a server's. Only this machine is spoken to unencrypted."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(f"{url!r} is not an address.") from None
    if not parts.hostname or not (
        parts.scheme == "https" or (parts.scheme == "http" and is_local(url))
    ):
        raise InputError(
            "Give the server's https:// address, or http://localhost:PORT for this machine "
            "or an SSH tunnel."
        )
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc}{PATH}"


def require_display() -> None:
    if os.environ.get("XDG_SESSION_TYPE") == "wayland":
        raise SettingsError("Wayland does not tell which window is in front. Use an X11 session.")
