"""The settings as they may be shown: with no secret in them."""

import json
import re
from typing import Any

from .errors import SettingsError
from .loading import flatten, load_settings, unknown_key
from .paths import Home

_HIDDEN = "**********"
_SECRET_IN_URL = re.compile(r"(?<=://)[^/]*(?=@)|(?<=\?).+")


def in_force(home: Home, key: str | None = None) -> Any:
    """One setting, one section, or all of them."""
    value = _masked(load_settings(home).model_dump(mode="json"))
    for part in key.split(".") if key else ():
        if not isinstance(value, dict) or part not in value:
            raise SettingsError(f"config: {unknown_key(key or '')}")
        value = value[part]
    return value


def as_lines(tree: dict[str, Any]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in flatten(tree))
    return "\n".join(lines)


def _masked(value: Any) -> Any:
    """Keys hide themselves, but an address may hold a password too."""
    if isinstance(value, dict):
        return {key: _masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each) for each in value]
    return (
        _SECRET_IN_URL.sub(_HIDDEN, value) if isinstance(value, str) and "://" in value else value
    )
