"""Cuts a note into fragments, and tells the writer's words from those that it quotes."""

import re
from collections.abc import Iterator
from itertools import groupby

from .event import Fragment

_JOINED_CHARS = 300
_FORWARDED = re.compile(
    r"\W*(?:(?:begin )?forwarded (?:message|from)|original message|fwd?:|from: .*@"
    r"|переслано от|(?:пересылаемое|пересланное|исходное) сообщение|от: .*@)",
    re.IGNORECASE,
)
_INTRODUCES = re.compile(r"\b(?:wrote|writes|said|says|(?:на)?пи[сш]\w+|сказал\w*)\b.*:\s*$", re.I)
# A line of a pasted chat, with or without its time.
_SPEAKER = re.compile(r"\W*(?:\d[\d/.:, ]{3,22}(?:[AP]M)?\W+)?(?:[^\W\d][\w.'-]* ?){1,3}\**: ")
_FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our|я|мо[йяиеё]|меня|мне|мы)\b|我", re.IGNORECASE)
_IN_QUOTES = re.compile(r'"[^"]*"|“[^“”]*”|«[^«»]*»|„[^„“]*“')


def note_fragments(text: str) -> Iterator[Fragment]:
    """Cut a note up. Places count lines as RFC 5147 does: `line=0,3` is the first three."""
    for foreign, run in groupby(_marked(text.splitlines()), key=lambda each: each[2]):
        lines: list[str] = []
        size = start = stop = 0
        for number, line, _ in run:
            if lines and number > stop and size > _JOINED_CHARS:
                yield Fragment("\n".join(lines), f"line={start},{stop}", foreign)
                lines, size = [], 0
            start, stop, size = start if lines else number, number + 1, size + len(line)
            lines.append(line)
        yield Fragment("\n".join(lines), f"line={start},{stop}", foreign)


def _marked(lines: list[str]) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank, with its number and whether it may be someone else's."""
    forwarded = quoting = introduced = False
    for number, line in enumerate(map(str.rstrip, lines)):
        if not line:
            quoting = introduced
            continue
        forwarded |= bool(_FORWARDED.match(line[:200]))
        introduced = bool(_INTRODUCES.search(line[-200:]))
        speaker = _SPEAKER.match(line[:200])
        # A quotation goes on to the end of its paragraph, as it does in Markdown.
        quoting |= introduced or line.lstrip().startswith(">")
        cited = [*_IN_QUOTES.findall(line), line[speaker.end() :] if speaker else ""]
        yield number, line, forwarded or quoting or any(map(_FIRST_PERSON.search, cited))
