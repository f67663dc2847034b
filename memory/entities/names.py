"""Parses names and their words, in Latin, Cyrillic and Chinese script."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations, product
from typing import Literal

import regex
from anyascii import anyascii

from . import vocabulary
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

PERSON = "person"
UNKNOWN = "unknown"
MOST_WORDS = 4

_WORD = regex.compile(r"\p{Han}+|[[\p{L}\p{M}\p{N}]--\p{Han}]+[+#]*", regex.VERSION1)
_APOSTROPHE = regex.compile("['’]")


@dataclass(frozen=True, slots=True)
class NameWord:
    """One word of a name: how it sounds, what it may be a form of, and which given name it is."""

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
def read_word(text: str, *, personal: bool, inflected: bool, masculine: bool = False) -> NameWord:
    """Parse one word of a name.

    `inflected`: it stood in a sentence. `masculine`: Иванова is then a case of Иванов.
    """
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
    return NameWord(text, script, _latin(text), frozenset(forms), sounds, given)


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


def clear_caches() -> None:
    """Drop the names that are cached. A name reads the same for every agent."""
    for cached in (read_name, read_word, romanised, outline):
        cached.cache_clear()


@cache
def _given_names() -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    listed, derived = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for sex, groups in (("f", vocabulary.FEMALE_NAMES), ("m", vocabulary.MALE_NAMES)):
        for spellings in map(str.split, groups.split(";")):
            for spelling in spellings:
                listed[spelling].add(f"{sex}:{spellings[0]}")
                if not spelling.isascii():
                    derived[romanised(spelling)].add(f"{sex}:{spellings[0]}")
    return listed, derived


@dataclass(frozen=True, slots=True)
class Name:
    """A name taken apart, with the keys under which similar names are found."""

    words: tuple[NameWord, ...]
    title: str
    personal: bool

    @property
    def joined(self) -> str:
        return "".join(word.latin for word in self.words)

    @property
    def acronym(self) -> str | None:
        initials = [word.latin[0] for word in self.words if word.text not in vocabulary.NOT_NAMES]
        return "".join(initials) if len(initials) > 1 and not self.personal else None

    @property
    def is_han(self) -> bool:
        return any(word.script == "han" for word in self.words)

    @property
    def own_keys(self) -> set[str]:
        """The keys that it shares with its other spellings."""
        whole = self._whole_words
        if len(whole) == 1:
            return {f"={key}" for key in whole[0].keys}
        as_one_word = (
            read_word(text, personal=False, inflected=False)
            for text in filter(None, [self.joined, self.acronym])
        )
        return {f"={key}" for word in as_one_word for key in word.keys} | {
            " ".join(sorted(keys))
            for one, other in combinations(whole, 2)
            for keys in product(one.keys, other.keys)
        }

    @property
    def stored_keys(self) -> set[str]:
        keys = self.own_keys | {han_key("".join(word.text for word in self.words[:2]))} - {""}
        return keys | self._word_keys("+") if len(self._whole_words) > 1 else keys

    @property
    def part_keys(self) -> set[str]:
        """The keys of one-word names that are part of it, or of longer names it is part of."""
        return self._word_keys("=" if len(self._whole_words) > 1 else "+")

    @property
    def _whole_words(self) -> list[NameWord]:
        return [word for word in self.words if not word.is_initial][:MOST_WORDS] or [*self.words]

    def _word_keys(self, prefix: str) -> set[str]:
        return {prefix + key for word in self._whole_words for key in word.keys}


def han_key(text: str) -> str:
    """A Chinese name's key: its first characters, since there are no spaces or capitals."""
    return f"^{text[:2]}" if len(text) > 1 and script_of(text[0]) == "han" else ""


@lru_cache(maxsize=50_000)
def read_name(text: str, type: str) -> Name:
    """Parse a name. One of unknown type was found in a sentence, so it may be inflected."""
    texts = _WORD.findall(_APOSTROPHE.sub("", fold(unicodedata.normalize("NFKC", text))))
    title = ""
    if texts[:1] == ["st"]:
        texts[0] = "saint"
    may_be_person = type == PERSON or (
        type == UNKNOWN and (vocabulary.IMPERSONAL | vocabulary.LEGAL_FORMS).isdisjoint(texts)
    )
    if not may_be_person:
        texts = [_without_legal_form(t) for t in texts if t not in vocabulary.LEGAL_FORMS] or texts
    elif len(texts) > 1 and texts[0] in vocabulary.TITLES:
        title, *texts = texts
    elif len(texts) == 1 and script_of(texts[0]) == "han":
        title, texts = _split_han(texts[0])
    inflected = type == UNKNOWN
    words = [read_word(t, personal=may_be_person, inflected=inflected) for t in texts or [text]]
    if any(word.sexes == {"m"} and word.text not in word.forms for word in words):
        words = [read_word(t, personal=True, inflected=True, masculine=True) for t in texts]
    looks_personal = title or any(w.given or w.text in vocabulary.HAN_SURNAMES for w in words)
    return Name(tuple(words), title, type == PERSON or (may_be_person and bool(looks_personal)))


def _without_legal_form(text: str) -> str:
    for form in vocabulary.HAN_LEGAL_FORMS:
        if text.endswith(form) and len(text) - len(form) > 1:
            return text.removesuffix(form)
    return text


def _split_han(text: str) -> tuple[str, list[str]]:
    """The title, and the surname and given name."""
    if text[0] in "小老阿" and text[1:] in vocabulary.HAN_SURNAMES:
        return text[0], [text[1:]]
    titles = [title for title in vocabulary.HAN_TITLES if text[1:].endswith(title)]
    title = max(titles, key=len, default="")
    text = text.removesuffix(title)
    for length in (2, 1):
        if text[:length] in vocabulary.HAN_SURNAMES and 0 < len(text) - length <= 2:
            return title, [text[:length], text[length:]]
    return title, [text]
