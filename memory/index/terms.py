"""Turns text into the terms that keyword search compares."""

import threading
import unicodedata
from functools import lru_cache

import regex
import Stemmer

VERSION = f"1/{Stemmer.version()}"
"""An index made with another version is rebuilt."""

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUNS = regex.compile(
    rf"([{_UNSPACED}&&[\p{{L}}\p{{M}}\p{{N}}]]+)|([\p{{L}}\p{{N}}--{_UNSPACED}]"
    rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]{{0,63}})",
    regex.VERSION1,
)
_STEMMER_OF_SCRIPT = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "ARMENIAN": "armenian",
    "TAMIL": "tamil",
}
_STEMMERS = {script: Stemmer.Stemmer(name, 0) for script, name in _STEMMER_OF_SCRIPT.items()}
_stemming = threading.Lock()  # A stemmer keeps state between calls.

# Words that shape a question and say nothing of its subject.
_FUNCTION_WORDS = """
a about am an and any are as at be been but by can could d did do does for from had has have he her
him his how i if in into is it its ll m me my of on or our re s she should so t that the their them
there they this to us ve was we were what when where which who whom why will with would you your
а без бы был была были было в во вы где да для до его ее если есть же за и из или их к как какая
какие какой когда кто ли меня мне мой моя мы на не но о об он она они от по почему с сколько со то
ты у что чем это я
"""


def terms_of(text: str) -> list[str]:
    found: list[str] = []
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            found.append(_stem(word))
        else:
            # With no spaces to go by, single characters and pairs stand in for words.
            found += unspaced
            found += (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
    return found


def subject_terms(text: str) -> list[str]:
    """The distinct terms of a text, without function words unless it has nothing else."""
    distinct = list(dict.fromkeys(terms_of(text)))
    return [term for term in distinct if term not in _FUNCTION_TERMS] or distinct


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN" and not word.isascii():
        word = "".join(
            c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c)
        )
    if stemmer := _STEMMERS.get(script):
        with _stemming:
            return stemmer.stemWord(word.replace("ё", "е")) or word
    return word


_FUNCTION_TERMS = frozenset(terms_of(_FUNCTION_WORDS))
