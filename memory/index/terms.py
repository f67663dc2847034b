"""Turns text into the terms that keyword search compares."""

import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, repeat

import regex
import Stemmer

_COMMONEST = {
    "english": "the and is are was were what when where who how did does my i you it of to in for"
    " with that this have has a an on at we me do so as no",
    "german": "der die das und ist sind ich du wir nicht ein eine einen mit von zu den dem mein"
    " meine habe hat haben wann wo wer wie welche auf für im",
    "french": "le la les et est sont je tu nous pas un une des du de dans mon ma mes ai avec pour"
    " quand où qui que quel quelle sur il elle",
    "spanish": "el la los las y es está yo un una de del en con mi mis por para que qué cuándo"
    " dónde quién cómo cuál se tengo",
    "italian": "il lo la gli le è sono io non un una di del della con mio mia ho che quando dove"
    " chi cosa quale nel abbiamo",
    "portuguese": "o os é são eu não um uma de da dos das em com meu minha para que quando onde"
    " quem qual você tenho",
    "dutch": "de het een en zijn ik jij wij niet met van mijn heb heeft wanneer waar wie wat hoe"
    " voor op dat",
    "swedish": "och är jag du vi inte en ett med av på min mitt har när var vem vad hur för att",
    "danish": "og er jeg du vi ikke en et med af på min mit har hvornår hvor hvem hvad til",
    "norwegian": "og er jeg du vi ikke en et med av på min mitt har når hvor hvem hva til å",
    "finnish": "ja olen oli ei minä minun sinä että kun milloin missä kuka mikä mitä miten",
    "polish": "jest są nie się w z na że mój moja mam kiedy gdzie kto co jak czy",
    "czech": "je jsem jsou ne se v na že můj moje mám kdy kde kdo co jak",
    "turkish": "ve bir bu ben benim sen için ile değil ne nerede kim nasıl hangi mi çok",
    "hungarian": "az és egy nem van én hogy mikor hol ki mi hogyan volt",
    "romanian": "și este sunt eu nu un o cu de în meu mea când unde cine ce cum pentru",
    "indonesian": "dan yang saya aku tidak ini itu dengan di ke dari kapan mana siapa apa untuk",
}
COMMONEST_WORDS = {language: frozenset(words.split()) for language, words in _COMMONEST.items()}
_ALL_COMMONEST = frozenset[str]().union(*COMMONEST_WORDS.values())
_LANGUAGES_OF_WORD = {
    word: [language for language, words in COMMONEST_WORDS.items() if word in words]
    for word in _ALL_COMMONEST
}

VERSION = f"2/{Stemmer.version()}"
"""An index made with another version is rebuilt."""

_WORD_CHARS = 64
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SPACED_PART = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]"
_WORD = rf"[\p{{L}}\p{{N}}--{UNSPACED}]{_SPACED_PART}{{0,{_WORD_CHARS - 1}}}"
_RUNS = regex.compile(rf"([{UNSPACED}&&[\p{{L}}\p{{M}}\p{{N}}]]+)|({_WORD})", regex.VERSION1)
_WHOLE_WORD = regex.compile(rf"(?<!{_SPACED_PART}){_WORD}", regex.VERSION1)
_ACCENTED = regex.compile(r"[\p{Latin}--\p{ASCII}]\p{M}*|\p{Latin}\p{M}+", regex.VERSION1)
_STEMMER_OF_SCRIPT = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "ARMENIAN": "armenian",
    "TAMIL": "tamil",
}
_STEMMERS = {
    name: Stemmer.Stemmer(name, 0) for name in (*_STEMMER_OF_SCRIPT.values(), *COMMONEST_WORDS)
}
_stemming = threading.Lock()  # A stemmer keeps state between calls.

# Words that shape a question and say nothing of its subject.
_FUNCTION_WORDS = """
a about am an and any are as at be been but by can could d did do does for from had has have he her
him his how i if in into is it its ll m me my of on or our re s she should so t that the their them
there they this to us ve was we were what when where which who whom why will with would you your
both get kind like likely many mention much said say some sort tell thing told type
а без бы был была были было в во вы где да для до его ее если есть же за и из или их к как какая
какие какой когда кто ли меня мне мой моя мы на не но о об он она они от по почему с сколько со то
ты у что чем это я мою мои моей моего нас наш наша наши каком какого какую каких кем кого чего куда
"""

_MARKS_TO_SPACES = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))


def likely_languages(words: Iterable[str]) -> list[str]:
    """The languages with the most of these words: several in a tie, none if no word tells."""
    votes = Counter(
        chain.from_iterable(map(_LANGUAGES_OF_WORD.__getitem__, _ALL_COMMONEST.intersection(words)))
    )
    most = max(votes.values(), default=0)
    return sorted(language for language, count in votes.items() if count == most)


def terms_of(text: str) -> list[str]:
    """The text's stemmed terms. A word's script alone picks its stemmer, wherever it stands."""
    return " ".join(map(_TERMS_IN.__getitem__, _spaced(text).split())).split()


def indexed_terms(text: str) -> list[str]:
    """The terms, and the stems that the text's own language adds."""
    return indexed_line(text).split()


def indexed_line(text: str) -> str:
    """The indexed terms, with spaces between them."""
    pieces = (spaced := _spaced(text)).split()
    line = " ".join(map(_TERMS_IN.__getitem__, pieces))
    if spaced.isascii() and max(map(len, pieces), default=0) <= _WORD_CHARS:
        words = spaced.decode().split()
    else:
        words = " ".join(map(_WORDS_IN.__getitem__, pieces)).split()
    return " ".join([line, *_native_stems(words, likely_languages(words))])


def subject_terms(text: str) -> list[str]:
    """The distinct terms of a text, without function words unless it has nothing else."""
    return telling_terms(text) or list(dict.fromkeys(terms_of(text)))


def telling_terms(text: str) -> list[str]:
    """The distinct terms of a text, without function words."""
    runs = _runs(text)
    languages = likely_languages(word for _, word in runs)
    if "english" not in languages:
        runs = [run for run in runs if not any(run[1] in COMMONEST_WORDS[x] for x in languages)]
    return [term for term in dict.fromkeys(_terms(runs)) if term not in _FUNCTION_TERMS]


def native_stems(question: str) -> list[str]:
    """The stems that `indexed_terms` may have added. A few bare words may be any language."""
    words = [word for _, word in _runs(question)]
    languages = likely_languages(words) or list(COMMONEST_WORDS)
    return list(dict.fromkeys(_native_stems(words, languages)))


def folded(text: str) -> str:
    """The text spelt as terms are, so that the start of a term can be looked for in it."""
    if text.isascii():
        return text.lower()
    return _without_accents(unicodedata.normalize("NFKC", text).casefold()).replace("ё", "е")


def word_at(text: str, start: int) -> str:
    """The word of a spaced script that starts there, or nothing."""
    match = _WHOLE_WORD.match(text, start)
    return match[0] if match else ""


def is_unspaced(term: str) -> bool:
    return not word_at(term, 0)


def _spaced(text: str) -> bytes:
    # Imports and erasures spend most of their time on terms. Cutting at ASCII's marks and looking
    # the pieces up gives what `_runs` and `_terms` would, several times sooner.
    plain = unicodedata.normalize("NFKC", text).casefold().encode("utf-8", "replace")
    return plain.translate(_MARKS_TO_SPACES)


def _runs(text: str) -> list[tuple[str, str]]:
    return _RUNS.findall(unicodedata.normalize("NFKC", text).casefold())


def _terms(runs: list[tuple[str, str]]) -> list[str]:
    found: list[str] = []
    for unspaced, word in runs:
        if word:
            found.append(_stem(word))
        else:
            # With no spaces to go by, single characters and pairs stand in for words.
            found += unspaced
            found += (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
    return found


def _native_stems(words: Iterable[str], languages: list[str]) -> list[str]:
    if not languages or ("english" in languages and len(languages) < len(COMMONEST_WORDS)):
        return []
    return list(chain.from_iterable(map(_other_stems, words, repeat(tuple(languages)))))


@lru_cache(maxsize=20_000)
def terms_of_word(word: str) -> list[str]:
    return terms_of(word)


def clear_caches() -> None:
    """Drop the words that are cached. A word's terms are the same for every agent."""
    for cached in (terms_of_word, _other_stems, _stem):
        cached.cache_clear()
    _TERMS_IN.clear()
    _WORDS_IN.clear()


@lru_cache(maxsize=50_000)
def _other_stems(word: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    if len(word) <= 3 or _script(word) != "LATIN":
        return ()
    return tuple(sorted({_stem_in(language, word) for language in languages} - {_stem(word)}))


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    language = _STEMMER_OF_SCRIPT.get(_script(word))
    return _stem_in(language, _without_accents(word).replace("ё", "е")) if language else word


def _stem_in(language: str, word: str) -> str:
    with _stemming:
        return _without_accents(_STEMMERS[language].stemWord(word) or word)


def _script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def _without_accents(text: str) -> str:
    """The text without accents on Latin letters. In other scripts a mark makes another letter."""
    if text.isascii():
        return text
    return _ACCENTED.sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)


class _PieceCache(dict[bytes, str]):
    """Caches a function of a piece's runs, at the cost of a dict look-up."""

    def __init__(self, function: Callable[[list[tuple[str, str]]], Iterable[str]]) -> None:
        self._function = function

    def __missing__(self, piece: bytes) -> str:
        found = " ".join(self._function(_RUNS.findall(piece.decode())))
        if len(self) >= 150_000:
            self.clear()
        if len(piece) <= 40:
            self[piece] = found
        return found


_TERMS_IN = _PieceCache(_terms)
_WORDS_IN = _PieceCache(lambda runs: (word for _, word in runs))
_FUNCTION_TERMS = frozenset(terms_of(_FUNCTION_WORDS))
