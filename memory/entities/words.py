"""One word of a name: how it sounds, what it may be a form of, and which given name it is."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import regex
from anyascii import anyascii

from . import given_names
from .vocabulary import SURNAME_READINGS

Script = Literal["latin", "cyrillic", "han", "other"]

_SCRIPTS: dict[Script, regex.Pattern[str]] = {
    "han": regex.compile(r"\p{Han}"),
    "cyrillic": regex.compile(r"\p{Cyrillic}"),
    "latin": regex.compile(r"^[\p{Latin}\P{L}]*$"),
}
# What romanisations of one name disagree on: Dmitry and Dmitrij, Maxim and Maksim.
_ROMANISATIONS = [
    ("x", "ks"),
    ("kh", "h"),
    ("y|(?<=.)j", "i"),
    ("ii+", "i"),
    ("(^|[aeo])ie", r"\1e"),
]
# What is lost between alphabets: Джон and John, Смит and Smith.
_SOUNDS = [
    ("dzh|j", "i"),
    ("ph", "f"),
    ("w", "v"),
    ("shch|sch", "sh"),
    ("t?ch", "4"),
    ("ck|c|q", "k"),
    ("(?<=[aeiout])h(?![aeiou])", ""),
    ("(?<=.)i[oe]", "e"),
    (r"([a-z])\1+", r"\1"),
]
# Russian case endings, and the endings of the dictionary forms that they may come from.
_CASES = {
    "а": [""],
    "у": ["", "а"],
    "е": ["", "а", "я", "й", "ь"],
    "ом": [""],
    "ым": [""],
    "ы": ["а"],
    "и": ["а", "я", "ь"],
    "ю": ["я", "й", "ь"],
    "я": ["й", "ь"],
    "ой": ["а", "ая"],
    "ей": ["я", "а"],
    "ем": ["й", "ь", "", "ий"],
    "ую": ["ая"],
    "ого": ["ий", "ой"],
    "ому": ["ий", "ой"],
    "им": ["ий"],
}
_FEMININE_SURNAME = re.compile("(ов|ев|ин)а$")


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    script: Script
    latin: str
    forms: frozenset[str]
    """The dictionary forms that it may have."""
    sounds: frozenset[str]
    given: frozenset[str]
    """The formal given names that it may stand for."""

    @property
    def is_initial(self) -> bool:
        return len(self.text) == 1 and self.text.isalpha() and self.script != "han"

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(map(outline, self.sounds)) | self.given

    @property
    def sexes(self) -> set[str]:
        return {name[0] for name in self.given}


def fold(text: str) -> str:
    return text.casefold().replace("ё", "е")


def script_of(text: str) -> Script:
    for script, pattern in _SCRIPTS.items():
        if pattern.search(text):
            return script
    return "other"


@lru_cache(maxsize=50_000)
def read_word(text: str, *, personal: bool, inflected: bool, masculine: bool = False) -> Word:
    """`inflected`: it stood in a sentence. `masculine`: Иванова is then a case of Иванов."""
    script, forms = script_of(text), {text}
    given = _given(text, script) if personal else frozenset[str]()
    if inflected and script == "cyrillic" and not given:
        forms |= _dictionary_forms(text)
        # Павлом and Львом have lost the last vowel of Павел and Лев.
        restored = {f"{form[:-1].rstrip('ь')}е{form[-1]}" for form in forms - {text}}
        if known := {form for form in forms | restored if personal and _given(form, script)}:
            forms, given = known, frozenset[str]().union(*(_given(f, script) for f in known))
        elif not masculine and _FEMININE_SURNAME.search(text):
            forms = {text}
    sounds = frozenset(_rewrite(romanised(form), _SOUNDS) for form in forms)
    return Word(text, script, _latin(text), frozenset(forms), sounds, given)


@lru_cache(maxsize=50_000)
def romanised(text: str) -> str:
    return _rewrite(_latin(text), _ROMANISATIONS)


@lru_cache(maxsize=50_000)
def outline(sound: str) -> str:
    """A long word's consonants, since vowels are what transcriptions and typos get wrong."""
    consonants = sound[:1] + re.sub("[aeiou]", "", sound[1:])
    return consonants if len(consonants) > 3 else sound


def _latin(text: str) -> str:
    return SURNAME_READINGS.get(text) or re.sub("[^a-z0-9+#]", "", anyascii(text).lower()) or text


def _rewrite(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _dictionary_forms(text: str) -> set[str]:
    return {
        text.removesuffix(ending) + original
        for ending, originals in _CASES.items()
        if text.endswith(ending) and len(text) - len(ending) >= 2
        for original in originals
    }


def _given(text: str, script: Script) -> frozenset[str]:
    listed, derived = _given_names()
    found = listed.get(text) or (derived.get(romanised(text)) if script == "latin" else None)
    return frozenset(found or ())


@cache
def _given_names() -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    listed, derived = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for sex, groups in (("f", given_names.FEMALE), ("m", given_names.MALE)):
        for spellings in map(str.split, groups.split(";")):
            for spelling in spellings:
                listed[spelling].add(f"{sex}:{spellings[0]}")
                if not spelling.isascii():
                    derived[romanised(spelling)].add(f"{sex}:{spellings[0]}")
    return listed, derived
