"""What code can tell of two sentences from their words alone."""

import regex

from ..index.terms import is_unspaced, telling_terms, terms_of

OWNER = "owner"

_OWNER_WORD = r"(?:the )?(?:owner|user|i|my)\b|владел\w+|пользовател\w+|я\b|主人|用户"
_OWNER_TERMS = frozenset(terms_of("owner user владелец владельца пользователь"))
_OWNER_AS_SUBJECT = regex.compile(rf"\W*(?:у )?(?!my\b)(?:{_OWNER_WORD})(?!['’]s)", regex.I)
_OWNER_IN_FRONT = regex.compile(rf"\W*(?:у )?(?:{_OWNER_WORD})(?:['’]s)?", regex.I)
# Leaving out one of these turns a sentence round, or makes a doubt, a plan or the past a fact.
_QUALIFIER = regex.compile(
    r"n['’]t\b|\b(?:no|not|never|cannot|nor|neither|without|except|unless|if|only|may|might|maybe"
    r"|will|would|was|were|former|formerly|ex|used to|once|until|stopped|quit|(?:plan|want|hope)s?"
    r"|не|нет|ни|никогда|без|кроме|если|только|возможно|раньше|бывш\w+|был[аои]?|хочет|планирует"
    r"|nicht|nie|kein\w*|ohne|pas|jamais|sans|nunca|sin|non|não)\b|[不没無无]",
    regex.I,
)
_CHANGE = regex.compile(
    r"\b(?:no longer|any ?more|instead|moved|relocated|left|quit|stopped|gave up|switched|changed"
    r"|sold|больше не|уже не|вместо|(?:переехал|уволил|бросил|перестал|сменил|продал)\w*|уш[её]л"
    r"|ушла|переш[её]л|перешла)\b|不再|搬到|换了",
    regex.I,
)
_CLAUSE_END = regex.compile(r"[.,;!?。，\n]|\b(?:and|but|и|но)\b")
_PAST = regex.compile(r"\b\w+(?:ed|л[аои]?(?:сь|ся)?)\b", regex.I)
_NAME = regex.compile(r"\b\p{Lu}\w*")


def abridges(short: str, fact: str) -> bool:
    """Whether `short` is the fact with words left out, and none that it turns on."""
    return (
        says_no_more(short, fact)
        and _topic(fact)[:1] == _topic(short)[:1]
        and len(_topic(short)) * 2 >= len(_topic(fact))
    )


def says_no_more(short: str, long: str) -> bool:
    """Whether all of its words are in `long`, in the same order and with the same force."""
    words, rest = _words(short), iter(_words(long))
    in_order = all(word in rest for word in words)
    same_force = _qualifiers(short) == _qualifiers(long)
    return bool(words) and in_order and same_force and _past(short, words) == _past(long, words)


def subject(fact: str) -> str:
    """Whom or what it is about: the owner, or its first word of any weight."""
    return OWNER if _OWNER_AS_SUBJECT.match(fact) else next(iter(_topic(fact)), "")


def on_one_matter(old: str, new: str) -> bool:
    """Whether they say something of one subject, and share more than that subject."""
    return subject(old) == subject(new) and bool(_shared(old, new) - {subject(old)})


def restates(old: str, new: str) -> bool:
    """Whether `new` has at least half of the words of `old`, and not just its names."""
    shared, names = _shared(old, new), terms_of(" ".join(_NAME.findall(old)))
    return len(shared) * 2 >= len(_topic(old)) and bool(shared.difference(names))


def is_akin(one: str, other: str) -> bool:
    """Whether they might be two wordings of one thing."""
    return restates(one, other) and _qualifiers(one) == _qualifiers(other)


def tells_of_change(evidence: str, new: str) -> bool:
    """Whether one clause of the evidence has both a word of change and a word of the new fact."""
    matter = set(_topic(new)) - {subject(new)}
    return any(
        _CHANGE.search(clause) and matter.intersection(terms_of(clause))
        for clause in _CLAUSE_END.split(evidence)
    )


def _shared(old: str, new: str) -> set[str]:
    return set(_topic(old)).intersection(_topic(new))


def _topic(text: str) -> list[str]:
    telling = set(telling_terms(text)) - _OWNER_TERMS
    return [word for word in _words(text) if word in telling]


def _words(text: str) -> list[str]:
    if owner := _OWNER_IN_FRONT.match(text):
        text = text[owner.end() :]
    return [term for term in terms_of(text) if len(term) == 1 or not is_unspaced(term)]


def _past(text: str, among: list[str]) -> set[str]:
    """Stemming hides the difference between "lives" and "lived"."""
    return set(terms_of(" ".join(_PAST.findall(text)))).intersection(among)


def _qualifiers(text: str) -> list[str]:
    return [word.casefold() for word in _QUALIFIER.findall(text)]
