"""Finds words, numbers and phrases in a text, with their places in it."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import regex

from ..index.terms import UNSPACED, folded, terms_of

Span = tuple[int, int]
"""The start and stop of a stretch of text."""

_GROUPED_DIGITS = 4
"""A shorter number is not written in groups: 1.5 is not 15."""
_MOST_GROUPS = 8
_SEPARATOR = r"(?:[,.'’_/·٬]|\)?[^\S\n]?[\p{Pd}−]\s?\(?|\)?\s\(?|[()])"
_LETTER = rf"[[\p{{L}}\p{{M}}]--{UNSPACED}]"
_IS_LETTER = regex.compile(_LETTER, regex.VERSION1)
_NUMBER = regex.compile(rf"\d+(?:{_SEPARATOR}\d+)*")
_GROUPED = regex.compile(rf"\d+(?:{_SEPARATOR}\d+)+")
_DIGITS = regex.compile(r"\d+")
_OTHER_DIGIT = regex.compile(r"[\d--[0-9]]", regex.VERSION1)
_WORD = regex.compile(
    rf"({UNSPACED}\p{{M}}*)|(?:{_LETTER}|{_NUMBER.pattern})+",
    regex.VERSION1,
)
_PIECE = regex.compile(rf"({_NUMBER.pattern})|(\s+)|(['’])|(\p{{Pd}})|.", regex.DOTALL)


class Matcher:
    """Finds phrases as whole words, whatever their case, accents, spacing and digit grouping.

    In a script without spaces, a phrase is found inside a run.
    """

    def __init__(self, phrases: Iterable[str] = ()) -> None:
        self.phrases = sorted({each.strip() for each in phrases} - {""})
        self._patterns = [regex.compile(_pattern(each), regex.VERSION1) for each in self.phrases]

    def __bool__(self) -> bool:
        return bool(self.phrases)

    def is_in(self, text: str) -> bool:
        plain = _plain(text)
        return any(each.search(plain) for each in self._patterns)

    def spans(self, text: str) -> list[Span]:
        if not self.is_in(text):
            return []
        # Folding changes lengths, so each folded character keeps the place that it came from.
        letters = [(each.span(), _plain(each[0])) for each in regex.finditer(r"\X", text)]
        places = [span for span, plain in letters for _ in plain]
        plain = "".join(plain for _, plain in letters)
        return merged(
            (places[found.start()][0], places[found.end() - 1][1])
            for each in self._patterns
            for found in each.finditer(plain)
        )


@dataclass(frozen=True, slots=True)
class PlacedWord:
    """A word, a number with all its groups, or one character of a script without spaces."""

    start: int
    stop: int
    terms: frozenset[str]


def words_of(text: str) -> list[PlacedWord]:
    words = []
    for found in _WORD.finditer(text):
        start, stop = found.span()
        terms = terms_and_numbers(found[0])
        if found[1]:  # A character alone says little, so it goes by the pairs that it is in.
            around = terms_of(text[max(start - 1, 0) : stop + 1])
            terms = [each for each in around if len(each) == 2 and terms[0] in each] or terms
        words.append(PlacedWord(start, stop, frozenset(terms)))
    return words


def terms_and_numbers(text: str) -> list[str]:
    return [*terms_of(text), *joined_numbers(text)]


def joined_numbers(text: str) -> Iterator[str]:
    """Each way to read grouped digits as one number: 73,519.00 holds 73519."""
    for number in _GROUPED.findall(text):
        groups = _DIGITS.findall(_plain(number))
        for first in range(len(groups) - 1):
            _, *joined = accumulate(groups[first : first + _MOST_GROUPS])
            yield from (each for each in joined if len(each) >= _GROUPED_DIGITS)


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that touch made one."""
    found: list[Span] = []
    for start, stop in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(stop, found[-1][1])
        else:
            found.append((start, stop))
    return found


def overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < stop for start, stop in others)


def _plain(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), folded(text))


def _pattern(phrase: str) -> str:
    plain = _plain(phrase)
    body = "".join(map(_piece_pattern, _PIECE.finditer(plain)))
    before, after = _continuing(plain[0]), _continuing(plain[-1])
    # In JSON, a word at the start of a line comes after the letter of an escape.
    start = rf"(?:(?<!{before})|(?<=\\[nrt]))" if before else ""
    return start + body + (f"(?!{after})" if after else "")


def _piece_pattern(piece: "regex.Match[str]") -> str:
    number, space, apostrophe, dash = piece.groups()
    digits = "".join(_DIGITS.findall(number or ""))
    if len(digits) >= _GROUPED_DIGITS:
        return f"{_SEPARATOR}?".join(digits)
    if space:
        return r"(?:[\s*_`]|\\[nrt])+"  # Markdown may stress one word of several.
    if apostrophe:
        return "['’]"
    return r"\p{Pd}" if dash else regex.escape(piece[0])


def _continuing(character: str) -> str:
    """What would make a longer word or number of one that has this character at its edge."""
    if character.isdigit():
        return r"\d"
    return _LETTER if _IS_LETTER.match(character) else ""
