"""Fills in `${NAME}` and `${NAME:-default}` in a server's settings."""

import os
import re

from ...config.errors import SettingsError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


def filled_in(text: str) -> str:
    def value_of(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1], match[2])) is None:
            raise SettingsError(f"the variable {match[1]} is not set")
        return value

    return _VARIABLE.sub(value_of, text)
