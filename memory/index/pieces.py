"""Cuts a long text into pieces that the embedder can read whole."""

import regex

from ...models.tokens import count_tokens, head_within

Span = tuple[int, int]

_WHOLE_TOKENS = 110
_PIECE_TOKENS = 80
_SENTENCE_END = regex.compile(r"[.!?…]\s+|[。！？；]\s*|\n\s*")


def pieces_of(text: str) -> list[Span]:
    """Spans that cover the text in order, ending with a sentence where they can."""
    if count_tokens(text[: _WHOLE_TOKENS * 4 + 4]) <= _WHOLE_TOKENS:
        return [(0, len(text))]
    spans, start = [], 0
    while start < len(text):
        piece = head_within(text[start : start + _PIECE_TOKENS * 4], _PIECE_TOKENS)
        length = len(piece)
        if start + length < len(text):
            ends = [match.end() for match in _SENTENCE_END.finditer(piece, length // 3)]
            length = ends[-1] if ends else piece.rfind(" ", length // 2) + 1 or length
        spans.append((start, start + length))
        start += length
    return spans
