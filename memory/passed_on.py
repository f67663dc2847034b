"""Finds the parts of the owner's own text that are marked as someone else's words."""

import re
from collections.abc import Iterator
from itertools import accumulate

FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our|я|мо[йяиеё]|меня|мне|мы)\b|我", re.IGNORECASE)
IN_QUOTES = re.compile(r'"[^"]*"|“[^“”]*”|«[^«»]*»|„[^„“]*“')

_FORWARDED = re.compile(
    r"\W*(?:(?:begin )?forwarded (?:message|from)|original message|fwd?:|from: .*@"
    r"|переслано от|(?:пересылаемое|пересланное|исходное) сообщение|от: .*@)",
    re.IGNORECASE,
)
_WROTE = r"\b(?:wrote|writes|said|says|(?:на)?пи[сш]\w+|сказал\w*)\b"
_INTRODUCES = re.compile(rf"{_WROTE}.*:\s*$", re.IGNORECASE)
_INTRODUCES_INLINE = re.compile(rf"(?<!\b[iя] ){_WROTE}: +(?![\"“«„])(.+)", re.IGNORECASE)


def marked_lines(lines: list[str]) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank, with its number and whether it is forwarded or a quotation."""
    forwarded = quoting = introduced = False
    for number, line in enumerate(map(str.rstrip, lines)):
        if not line:
            quoting = introduced
            continue
        forwarded |= bool(_FORWARDED.match(line[:200]))
        introduced = bool(_INTRODUCES.search(line[-200:]))
        # A quotation goes on to the end of its paragraph, as it does in Markdown.
        quoting |= introduced or line.lstrip().startswith(">")
        yield number, line, forwarded or quoting


def passed_on_spans(text: str) -> list[tuple[int, int]]:
    """Where the text is a forward or a quotation, in order. An unmarked paste is not seen."""
    lines = text.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, lines))]
    spans = [(starts[at], starts[at + 1]) for at, _, marked in marked_lines(lines) if marked]
    spans += (each.span() for each in IN_QUOTES.finditer(text) if FIRST_PERSON.search(each[0]))
    spans += (each.span(1) for each in _INTRODUCES_INLINE.finditer(text))
    return sorted(spans)


def is_passed_on(text: str, start: int, stop: int) -> bool:
    """Whether that stretch reaches into a forward or a quotation."""
    return any(begin < stop and start < end for begin, end in passed_on_spans(text))


def own_words(text: str) -> str:
    """The text, with a mark in place of each forward or quotation."""
    kept, after = "", 0
    for start, stop in passed_on_spans(text):
        if not kept or text[after:start].strip():
            kept += f"{text[after:start]}[someone else's words] "
        after = max(after, stop)
    return kept + text[after:]
