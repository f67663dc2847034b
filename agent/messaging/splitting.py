"""Cuts a text into messages that keep a service's limit."""

import re
from bisect import bisect_left
from collections.abc import Callable

import regex

# Between paragraphs, lines, sentences or words.
_BREAKS = [re.compile(each) for each in (r"\n\n", r"\n", r"(?<=[.!?…]) |(?<=[。！？])", r"\s")]
_FENCE = re.compile(r"^ {0,3}(```[\w+#-]{0,20}) ?$", re.MULTILINE)
_OPENING = re.compile(r"```[\w+#-]{0,20} ?\n\s*")
_CLOSING = "\n```"


def utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def best_cut(text: str) -> int:
    """Where to end a part. The text is one character longer than fits."""
    for pattern in _BREAKS:
        # A fine break is not worth a part that is half empty, but a whole word is.
        earliest = 1 if pattern is _BREAKS[-1] else max(1, len(text) // 2)
        cuts = [found.start() for found in pattern.finditer(text, earliest)]
        if cuts := [cut for cut in cuts if cut < len(text)]:
            return cuts[-1]
    # One word fills the message. An accent still stays with its letter, and an emoji whole.
    last = regex.findall(r"\X", text)[-1]
    return len(text) - len(last) or len(text) - 1


def split_text(
    text: str, most: int, size: Callable[[str], int] = utf16_units, *, is_markdown: bool
) -> list[str]:
    """Parts whose `size` is at most `most`. A block of code that is cut is closed and reopened."""
    parts, text = [], text.strip()
    room = most - len(_CLOSING) if is_markdown else most
    while len(text) > most or size(text) > most:
        too_long = bisect_left(range(room + 1), True, key=lambda end: size(text[:end]) > room)
        # A part that held only the fence which opens it would get nowhere.
        start = min(opening.end(), too_long - 2) if (opening := _OPENING.match(text)) else 0
        cut = start + best_cut(text[start:too_long])
        part, text = text[:cut].rstrip(), text[cut:]
        fences = _FENCE.findall(part) if is_markdown else []
        if len(fences) % 2:
            part, text = part + _CLOSING, f"{fences[-1]}\n" + text.lstrip("\n")
        parts.append(part)
        text = text.lstrip()
    return [part for part in [*parts, text] if part]
