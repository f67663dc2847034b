"""Tells apart the languages that are written in Latin letters, by their commonest words."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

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
_TELLING = frozenset[str]().union(*COMMONEST_WORDS.values())
_LANGUAGES_OF_WORD = {
    word: [language for language, words in COMMONEST_WORDS.items() if word in words]
    for word in _TELLING
}


def likely_languages(words: Iterable[str]) -> list[str]:
    """Those with the most of the words: several in a tie, none if no word tells."""
    votes = Counter(
        chain.from_iterable(map(_LANGUAGES_OF_WORD.__getitem__, _TELLING.intersection(words)))
    )
    most = max(votes.values(), default=0)
    return sorted(language for language, count in votes.items() if count == most)
