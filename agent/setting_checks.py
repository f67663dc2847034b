"""Refuses a typed setting that is well formed, but that no agent could start with."""

from ..config.editing import parse_value
from ..config.loading import load_settings
from ..config.members import require_owner
from ..config.paths import Home
from ..config.plugins import add_plugin_folder


def check_setting(home: Home, key: str, typed: str) -> None:
    if key == "topology":
        from ..graphs.turn import build_turn

        require_owner(home, "set the topology")
        add_plugin_folder(home.install.plugins)
        build_turn(load_settings(home), str(parse_value(typed)))
