"""Refuses a typed setting that is well formed, but unsafe or impossible to start with."""

from ..config.editing import parse_value
from ..config.errors import SettingsError
from ..config.loading import load_settings
from ..config.members import require_owner
from ..config.paths import Home
from ..config.plugins import add_plugin_folder

_TOKEN_CHARS = 16


def check_setting(home: Home, key: str, typed: str) -> None:
    value = parse_value(typed)
    token = value.get("token") if key == "web" and isinstance(value, dict) else value
    if key in ("web", "web.token") and token and len(str(token)) < _TOKEN_CHARS:
        raise SettingsError(f"That token is easy to guess. Use at least {_TOKEN_CHARS} characters.")
    if key == "topology":
        from ..graphs.turn import build_turn

        require_owner(home, "set the topology")
        add_plugin_folder(home.install.plugins)
        build_turn(load_settings(home), str(value))
