"""Finds the names in a text by its capitals and a few word lists, with no model."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from . import vocabulary
from .labels import NAME_CHARS
from .names import MOST_WORDS
from .words import fold, read_word

_SCANNED_CHARS = 50_000
_NOT_PROSE = regex.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|https?://\S+", regex.DOTALL)
_LETTER = r"[\p{Lu}\p{Ll}\p{M}\d]"
_CAPITALISED = rf"\p{{Ll}}?\p{{Lu}}{_LETTER}*+(?:[-'’]\p{{Lu}}{_LETTER}++){{0,3}}+"
_ABBREVIATED = r"(?:Mrs?|Ms|Dr|Prof|St|\p{Lu})\."
_RUN = regex.compile(
    rf"(?<![\p{{Lu}}\p{{Ll}}\d_/\\])(?:{_ABBREVIATED} ?(?=\p{{Lu}})|{_CAPITALISED} (?=\p{{Lu}}))*"
    rf"{_CAPITALISED}(?!_|['’]t\b)"
)
_PART = regex.compile(rf"{_ABBREVIATED}|{_CAPITALISED}")
_INSIDE_SENTENCE = regex.compile(r"(?<=[\p{L}\p{N},;&] ?[(«\"“@]?|[\p{Han}，、])")
_VERB = regex.compile(r"..(?:ed|ing|ly|[аеия]л[аи]?|ть|[еи]т)$")
_LOWER_CASE = regex.compile(r"\b\p{Ll}{3,20}\b")
HAN_RUN = regex.compile(r"\p{Han}{2,}")


def _any_of(words: frozenset[str]) -> str:
    return f"(?:{'|'.join(sorted(words, key=lambda word: (-len(word), word)))})"


_SURNAME, _TITLE = _any_of(vocabulary.HAN_SURNAMES), _any_of(vocabulary.HAN_TITLES)
_GIVEN = rf"(?:(?!{_any_of(vocabulary.HAN_GRAMMAR)})\p{{Han}}){{1,2}}"
_INTRODUCED = r"(?<=[和跟与叫给找问请]|同事|朋友|老板|告诉|见到)"
_ACTS = r"(?=[说在是的和跟要去来也今昨明告问给]|一起)"
_HAN_NAME = regex.compile(
    rf"(?<!\p{{Han}}){_SURNAME}{_GIVEN}?{_ACTS}|{_INTRODUCED}{_SURNAME}{_GIVEN}?(?:{_ACTS}|\b)"
    rf"|{_SURNAME}{_TITLE}|(?:(?<!\p{{Han}})|{_INTRODUCED})[小老]{_SURNAME}(?:{_ACTS}|\b)"
)


class Spotted(NamedTuple):
    name: str
    sure: bool
    """False if it may be an ordinary word. It then counts only if it is known as a name."""


def spot(text: str) -> Iterator[Spotted]:
    text = _NOT_PROSE.sub(" . ", text[:_SCANNED_CHARS])
    shouted = text.isupper() and " " in text and not HAN_RUN.search(text)
    for run in () if shouted else _RUN.finditer(text):
        opens = not _INSIDE_SENTENCE.match(text, run.start())
        for parts in _between_ordinary_words(run[0]):
            if spotted := _as_name(run[0], parts, opens and parts[0].start() == 0):
                yield spotted
    if HAN_RUN.search(text):
        yield from (Spotted(name, True) for name in _HAN_NAME.findall(text))
    if text.islower():
        words = _LOWER_CASE.findall(text)
        yield from (Spotted(word.title(), False) for word in words if _is_given_name(word))


def _between_ordinary_words(run: str) -> Iterator[list[regex.Match[str]]]:
    parts: list[regex.Match[str]] = []
    for part in _PART.finditer(run):
        stressed = len(part[0]) > 5 and part[0].isupper()
        if not stressed and fold(part[0]) not in vocabulary.NOT_NAMES:
            parts.append(part)
        elif parts:
            yield parts
            parts = []
    if parts:
        yield parts


def _as_name(run: str, parts: list[regex.Match[str]], opens_sentence: bool) -> Spotted | None:
    first = parts[0][0]
    sure = not opens_sentence or _is_given_name(first) or not first[1:].islower()
    if not sure and len(parts) > 1:
        sure, word = True, fold(first).rstrip(".")
        before_name = first.isascii() and _is_given_name(parts[1][0])
        if word not in vocabulary.TITLES and (before_name or _VERB.search(word)):
            parts = parts[1:]
    name = run[parts[0].start() : parts[-1].end()]
    is_name = 1 < len(name.rstrip(".")) <= NAME_CHARS and fold(name) not in vocabulary.TITLES
    return Spotted(name, sure) if is_name and len(parts) <= MOST_WORDS else None


def _is_given_name(text: str) -> bool:
    word = read_word(fold(text), personal=True, inflected=True)
    ordinary = (word.forms | {word.text}) & (vocabulary.ALSO_WORDS | vocabulary.NOT_NAMES)
    return bool(word.given) and not ordinary
