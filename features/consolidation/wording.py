"""What code can tell of two sentences from their words alone."""

import regex

from ...memory.index.terms import is_unspaced, telling_terms, terms_of

OWNER = "owner"


def _any_of(words: str, unspaced: str) -> regex.Pattern[str]:
    return regex.compile(rf"\b(?:{words})\b|{unspaced}", regex.I)


_OWNER_WORD = r"(?:the )?(?:owner|user|i|my)\b|владел\w+|пользовател\w+|я\b|主人|用户"
_OWNER_TERMS = frozenset(terms_of("owner user владелец владельца пользователь"))
_OWNER_AS_SUBJECT = regex.compile(rf"\W*(?:у )?(?!my\b)(?:{_OWNER_WORD})(?!['’]s)", regex.I)
_OWNER_IN_FRONT = regex.compile(rf"\W*(?:у )?(?:{_OWNER_WORD})(?:['’][sm])?", regex.I)
_DISPENSABLE = frozenset(terms_of("a an the is am"))
_PHRASE_START = _any_of(
    r"and|at|in|on|with|since|because|called|named|which|who|where|и|в|на|с|по|котор\w+",
    r"[,;] | \(| [-–—] |，",
)
# Leaving out one of these turns a sentence round, or makes a doubt, a plan or the past a fact.
_QUALIFIER = _any_of(
    r"no|not|never|cannot|nor|neither|without|except|unless|if|only|may(?! \d)|might|maybe|but"
    r"|will|would|former|formerly|used to|until|almost|nearly|(?:plan|want|hope)s?"
    r"|не|нет|ни|никогда|без|кроме|если|только|возможно|раньше|бывш\w+|но|до|чуть|хочет|планирует"
    r"|nicht|nie|kein\w*|ohne|pas|jamais|sans|nunca|sin|non|não",
    r"n['’]t\b|[不没無无]",
)
_ENDS = _any_of(
    r"no longer|left|quit|stopped|gave up|sold|больше не|уже не|уш[её]л|ушла"
    r"|(?:уволил|бросил|перестал|продал)\w*",
    "不再",
)
_MOVES = _any_of(r"moved|relocated|switched|переехал\w*|переш[её]л|перешла", "搬到")
_CLAUSE_END = _any_of("and|и", r"[,;，]")
_PAST = regex.compile(r"\b\w+(?:ed|л[аои]?(?:сь|ся)?)\b", regex.I)
_NAME = regex.compile(r"(?<=\S )\p{Lu}\w*")


def abridges(short: str, fact: str) -> bool:
    """Whether `short` is the fact, perhaps cut off, with at least half of its weighty words."""
    return says_no_more(short, fact) and len(_topic(short)) * 2 >= len(_topic(fact))


def says_no_more(short: str, long: str) -> bool:
    """Whether it is `long`, whole or up to a phrase that changes nothing before it."""
    words = _words(short)
    cuts = [len(long), *(found.start() for found in _PHRASE_START.finditer(long))]
    return (
        bool(words)
        and _qualifiers(short) == _qualifiers(long)
        and any(_words(long[:cut]) == words and _past(long[:cut]) == _past(short) for cut in cuts)
    )


def subject(fact: str) -> str:
    """Whom or what it is about: the owner, or its first word of any weight."""
    return OWNER if _OWNER_AS_SUBJECT.match(fact) else next(iter(_topic(fact)), "")


def on_one_matter(old: str, new: str) -> bool:
    """Whether they say something of one subject, and share more than that subject."""
    return subject(old) == subject(new) and bool(_matter(old) & _matter(new))


def is_akin(one: str, other: str) -> bool:
    """Whether they might be two wordings of one thing."""
    mostly = len(_matter(one) & _matter(other)) * 2 > len(_matter(one))
    return mostly and on_one_matter(one, other) and _qualifiers(one) == _qualifiers(other)


def tells_of_change(sentence: str, old: str, new: str) -> bool:
    """Whether it says outright that what `old` names has ended, or has made way for a new name."""
    if "?" in sentence or _qualifiers(_ENDS.sub("", sentence)):
        return False
    lost, gained = _matter(old) - _matter(new), _matter(new) - _matter(old)
    only_names_differ = _words(_NAME.sub("", old)) == _words(_NAME.sub("", new))
    for clause in _CLAUSE_END.split(sentence):
        said = set(terms_of(clause))
        if _ENDS.search(clause) and said >= (lost or _matter(old)):
            return True
        if _MOVES.search(clause) and only_names_differ and lost and said & gained:
            return True
    return False


def _matter(fact: str) -> set[str]:
    return set(_topic(fact)) - {subject(fact)}


def _topic(text: str) -> list[str]:
    telling = set(telling_terms(text)) - _OWNER_TERMS
    return [word for word in _words(text) if word in telling]


def _words(text: str) -> list[str]:
    if owner := _OWNER_IN_FRONT.match(text):
        text = text[owner.end() :]
    single = (term for term in terms_of(text) if len(term) == 1 or not is_unspaced(term))
    return [term for term in single if term not in _DISPENSABLE]


def _past(text: str) -> list[str]:
    """The verbs in the past tense, since stemming makes one word of 'lives' and 'lived'."""
    return _PAST.findall(text.casefold())


def _qualifiers(text: str) -> list[str]:
    return _QUALIFIER.findall(text.casefold())
