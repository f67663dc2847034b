"""The settings of an open agent: shown, changed, and read again where that needs no restart."""

import logging
import os
from collections.abc import Callable

from .editing import as_lines, in_force
from .errors import SettingsError
from .loading import load_settings
from .paths import Home
from .settings import Settings

log = logging.getLogger(__name__)

_LIVE_SECTIONS = (
    "search",
    "mail",
    "browser",
    "images",
    "speech",
    "voice",
    "https",
    "mcpServers",
    "calendar",
    "contacts",
    "telegram",
    "matrix",
    "discord",
    "email",
    "telegram_account",
)


class LiveSettings:
    """Shows and changes settings, as `agent.config`."""

    def __init__(
        self, home: Home, settings: Settings, check: Callable[[Home, str, str], None]
    ) -> None:
        """`check` is given each key and typed value before it is saved, and may refuse it."""
        self._home, self._at_start, self._check = home, settings, check
        self._files = {each.config for each in (home, home.parent or home, home.install)}
        self._settings, self._version = settings, self._files_version()

    def current(self) -> Settings:
        """The settings, with the sections that need no restart as config.toml has them now."""
        if (version := self._files_version()) != self._version:
            self._version = version
            try:
                saved = load_settings(self._home)
            except SettingsError as error:
                log.warning("The earlier settings stay in force. %s", error)
            else:
                live = {name: getattr(saved, name) for name in _LIVE_SECTIONS}
                self._settings = self._at_start.model_copy(update=live)
        return self._settings

    def text(self, key: str | None = None) -> str:
        """One setting, one section or all, a line each. Secrets are hidden."""
        value = in_force(self._home, key)
        return as_lines({key: value} if key else value)

    def set(self, key: str, typed_value: str) -> str:
        """Save a setting, or unset it if the value is empty. Says when that takes effect."""
        from .editing import set_typed, unset

        if typed_value.strip():
            self._check(self._home, key, typed_value.strip())
            set_typed(self._home, key, typed_value.strip())
        else:
            unset(self._home, key)
        variable = f"EVERTHREAD_{key.upper().replace('.', '__')}"
        if variable in os.environ and not self._home.member:
            return f"Saved {key}, but the variable {variable} overrides it."
        when = (
            "from the next message"
            if key.partition(".")[0] in _LIVE_SECTIONS
            else "after a restart"
        )
        return f"Saved {key}. It applies {when}."

    def _files_version(self) -> list[tuple[int, int, int]]:
        states = (path.stat() for path in self._files if path.exists())
        return [(each.st_mtime_ns, each.st_size, each.st_ino) for each in states]
