"""Changes config.toml, keeping the owner's comments and layout."""

import logging
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit

from .loading import overlay, read_file, validate
from .paths import Home, write_private

log = logging.getLogger(__name__)


def parse_value(typed: str) -> Any:
    """A value typed on a command line: TOML if it is that, otherwise plain text."""
    try:
        return tomllib.loads(f"value = {typed}")["value"]
    except tomllib.TOMLDecodeError:
        return typed


def update_settings(home: Home, changes: Mapping[str, Any]) -> None:
    """Set dotted keys, or unset those given as None. Nothing is written unless all are valid."""
    exists = bool(read_file(home.config)) or home.config.exists()
    document = tomlkit.parse(home.config.read_text(encoding="utf-8-sig") if exists else "")
    for key, value in changes.items():
        *sections, last = key.split(".")
        table: Any = document
        for section in sections:
            if not isinstance(table.get(section), Mapping):
                table[section] = tomlkit.table()
            table = table[section]
        # A key goes only to the server it was given for.
        moves = last == "base_url" and table.get(last, value) != value
        if (
            moves
            and f"{key.removesuffix(last)}api_key" not in changes
            and table.pop("api_key", None)
        ):
            log.warning("The old server's api_key was removed. Set the new one's.")
        if value is None:
            table.pop(last, None)
        else:
            table[last] = value
    tree = document.unwrap()
    for_forks = tree.pop("fork_agent", {})
    validate(tree, "Nothing was changed")
    validate(overlay(tree, for_forks), "Nothing was changed")
    home.create()
    write_private(home.config, tomlkit.dumps(document))
