"""A tool call's arguments, laid out so that the owner can judge them."""

import json
import unicodedata
from typing import Any

from markupsafe import Markup

from .prose import code

_LANGUAGES = {"command": "bash", "code": "python", "diff": "diff", "patch": "diff"}
_GIST_CHARS = 120


def gist(arguments: str) -> str:
    """One line for a folded call."""
    return " · ".join(_values(arguments).values())[:_GIST_CHARS]


def in_full(arguments: str) -> Markup:
    return Markup().join(
        code(text, _LANGUAGES.get(name, ""), title=name)
        for name, text in _values(arguments).items()
    )


def _values(arguments: str) -> dict[str, str]:
    try:
        values: dict[str, Any] = {**json.loads(arguments)}
    except (ValueError, TypeError, RecursionError):
        values = {"arguments": arguments}
    return {
        _visible(name): _visible(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for name, value in values.items()
    }


def _visible(text: str) -> str:
    """Invisible and direction marks could make a command read as another, so they are spelt out."""
    hidden = {
        ord(mark): ascii(mark)[1:-1]
        for mark in set(text) - {"\n", "\t"}
        if unicodedata.category(mark) in ("Cc", "Cf", "Cs")
    }
    return text.translate(hidden)
