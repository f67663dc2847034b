"""Keeps a chat client from loading an address that the model wrote, which could carry data out."""

import re

from markdown_it import MarkdownIt

_OPENING = re.compile(r"!(?=\[)|<(?=[A-Za-z])")
_OPENING_OR_ITS_START = re.compile(rf"{_OPENING.pattern}|[!<]\Z")
_LOADING_HTML = re.compile(
    r"(src|srcset|poster|data|background|style)\s*=|<(style|link|image|use|meta|feimage)\b", re.I
)
_ZERO_WIDTH_SPACE = "\u200b"


class ImageGuard:
    """Passes a text on piece by piece. From the first thing that could open an image it waits for
    the end, since only the whole text shows whether that is code or an image.
    """

    def __init__(self) -> None:
        self._sent: list[str] = []
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        opening = _OPENING_OR_ITS_START.search(text)
        end = opening.start() if opening else len(text)
        ready, self._held = text[:end], text[end:]
        self._sent.append(ready)
        return ready

    def finish(self) -> str:
        """The rest. If the text would load anything, its images are links and its tags are text."""
        if self._held and _loads("".join(self._sent) + self._held):
            return _OPENING.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", self._held)
        return self._held


def _loads(text: str) -> bool:
    """With tables and without, since clients differ and a table's cells end a code span."""
    blocks = (*MarkdownIt().parse(text), *MarkdownIt().enable("table").parse(text))
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    return any(
        token.type == "image"
        or (token.type.startswith("html") and _LOADING_HTML.search(token.content))
        for token in tokens
    )
