"""Takes a name apart, and gives the keys under which similar names are found."""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import regex

from . import vocabulary
from .words import Word, fold, read_word, script_of

PERSON = "person"
UNKNOWN = "unknown"
MOST_WORDS = 4

_WORD = regex.compile(r"\p{Han}+|[[\p{L}\p{M}\p{N}]--\p{Han}]+[+#]*", regex.VERSION1)
_APOSTROPHE = regex.compile("['’]")


@dataclass(frozen=True, slots=True)
class Name:
    words: tuple[Word, ...]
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
        """Shared with the other spellings of this name."""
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
        keys = self.own_keys | {han_key(self.words[0].text + self._second)} - {""}
        return keys | self._word_keys("+") if len(self._whole_words) > 1 else keys

    @property
    def part_keys(self) -> set[str]:
        """Finds the one-word names that are part of this one, or the longer names it is part of."""
        return self._word_keys("=" if len(self._whole_words) > 1 else "+")

    @property
    def _second(self) -> str:
        return self.words[1].text if len(self.words) > 1 else ""

    @property
    def _whole_words(self) -> list[Word]:
        return [word for word in self.words if not word.is_initial][:MOST_WORDS] or [*self.words]

    def _word_keys(self, prefix: str) -> set[str]:
        return {prefix + key for word in self._whole_words for key in word.keys}


def han_key(text: str) -> str:
    """Chinese has no spaces or capitals, so known names are sought by their first characters."""
    return f"^{text[:2]}" if len(text) > 1 and script_of(text[0]) == "han" else ""


@lru_cache(maxsize=50_000)
def read_name(text: str, type: str) -> Name:
    """A name of unknown type was found in a sentence, so it may be inflected."""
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
