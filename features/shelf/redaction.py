"""The owner's own patterns of what must not reach a shelf, from `shelf.redact`."""

from collections.abc import Sequence

import regex

from ...config.errors import InputError

MARK = "[redacted Own Pattern]"
PATTERN_SECONDS = 1

# A broad pattern must break no episode's frame, nor match the marks that it has left.
_SPARED = regex.compile(
    r"(\[redacted [\w .-]{1,40}\]|^(?:date|expires): [\d-]{10}$|^category: [a-z-]{6,11}$"
    r"|^#+ (?:Digest|Done|Decided|Rejected|Errors|Open|Folds)$)",
    regex.MULTILINE,
)


def redact_own(text: str, patterns: Sequence[str]) -> str:
    """The text with a mark in place of each match. A pattern that runs away is an `InputError`."""
    for number, pattern in enumerate(patterns, 1):
        spared = [each.span() for each in _SPARED.finditer(text)]
        try:
            matches = [*regex.finditer(pattern, text, regex.MULTILINE, timeout=PATTERN_SECONDS)]
        except TimeoutError:
            raise InputError(
                f"pattern {number} of shelf.redact ran for over {PATTERN_SECONDS} second on it; "
                "simplify the pattern, most likely a repeat inside a repeat"
            ) from None
        kept, done = [], 0
        for start, stop in (each.span() for each in matches if each[0]):
            if not any(first <= start and stop <= last for first, last in spared):
                kept += [text[done:start], MARK]
                done = stop
        text = "".join([*kept, text[done:]])
    return text
