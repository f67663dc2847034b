"""Whether two labels name the same thing, going by their words alone."""

from collections.abc import Iterable
from enum import Flag, auto

from ..index.terms import subject_terms
from . import vocabulary
from .labels import OWNER_KEY, Label
from .names import PERSON, UNKNOWN, Name, NameWord, outline, romanised


class Match(Flag):
    """How one name stands to another that it could be. Flags from its parts add up."""

    SAME = 0
    VAGUER = auto()
    """It says less, as Anna does beside Anna Smirnova."""
    FULLER = auto()
    CLOSE = VAGUER | FULLER
    """Each says something that the other does not, so the words cannot decide."""


def compare(one: Label, other: Label) -> Match | None:
    """How one label stands to the other. None if nothing suggests that they are the same."""
    match = compare_names(one.parsed, other.parsed)
    if match is None:
        return None
    if UNKNOWN not in (one.type, other.type) and one.type != other.type:
        return Match.CLOSE if match is Match.SAME and PERSON not in (one.type, other.type) else None
    if _is_bare_surname(one, other.parsed) or _is_bare_surname(other, one.parsed):
        return Match.CLOSE
    return match | _by_inclusion(_particulars(one), _particulars(other))


def compare_names(one: Name, other: Name) -> Match | None:
    if _sexes(one).isdisjoint(_sexes(other)):
        return None
    if len(one.words) > len(other.words):
        return _mirrored(compare_names(other, one))
    if len(one.words) < len(other.words) and one.joined == other.joined:
        match = Match.CLOSE if one.is_han and other.is_han else Match.SAME
    elif (match := _align(one, other)) is None:
        return Match.CLOSE if one.joined == other.acronym else None
    elif len(one.words) < len(other.words):
        return match | _as_part(one, other)
    # Many Chinese names share one romanisation.
    return match | _by_inclusion(_distinctions(one), _distinctions(other))


def _align(short: Name, long: Name) -> Match | None:
    """Pairs each word of the shorter name with one of the longer."""
    total, taken = Match.SAME, list[int]()
    for word in short.words:
        options = [
            (match.value, index)
            for index, other in enumerate(long.words)
            if index not in taken and (match := _compare_words(word, other)) is not None
        ]
        if not options:
            return None
        value, index = min(options)
        total |= Match(value)
        taken.append(index)
    if all(word.is_initial for word in short.words) and short.joined != long.joined:
        return None
    # A surname may come first, but James Thomas is not Thomas James.
    reversible = short.personal and long.personal and not all(w.given for w in short.words)
    reversible = reversible and not (short.is_han and long.is_han)
    return total if taken == sorted(taken) or reversible else Match.CLOSE


def _as_part(short: Name, long: Name) -> Match:
    generation = any(word.text in vocabulary.GENERATIONS for word in long.words)
    titles_differ = short.title and long.title and short.title != long.title
    return Match.CLOSE if generation or titles_differ or not long.personal else Match.VAGUER


def _is_bare_surname(label: Label, full: Name) -> bool:
    """Whether the label is only the surname of the full name, which proves little.

    Washington need not be a person, James may be another's given name, and 王 is anyone's.
    """
    name = label.parsed
    word, *more = name.words
    if more or len(full.words) == 1 or name.joined == full.joined:
        return False
    first = next((each for each in full.words if each.given), full.words[0])
    if full.is_han:
        return _compare_words(word, first) is not None or len(word.text) < 2
    if _compare_words(word, first) is not None:
        return False
    return not name.title and (label.type != PERSON or bool(word.given))


def _compare_words(one: NameWord, other: NameWord) -> Match | None:
    if one.text == other.text:
        return Match.SAME
    if one.is_initial or other.is_initial:
        short, long = sorted((one, other), key=lambda word: len(word.text))
        if not long.latin.startswith(short.latin):
            return None
        return _by_inclusion({*range(len(one.text))}, {*range(len(other.text))})
    if "han" in (one.script, other.script):
        if one.latin != other.latin:
            return None
        return Match.CLOSE if one.script == other.script else Match.SAME
    if one.given & other.given:
        return _by_inclusion(other.given, one.given)
    if one.given and other.given:
        return Match.CLOSE if one.sounds & other.sounds else None
    if one.script != other.script:
        alike = one.sounds & other.sounds
    elif one.script == "latin":
        alike = romanised(one.text) == romanised(other.text)
    else:
        alike = one.forms & other.forms
    if alike:
        return Match.SAME
    return Match.CLOSE if {*map(outline, one.sounds)} & {*map(outline, other.sounds)} else None


def _sexes(name: Name) -> set[str]:
    if name.title in vocabulary.MALE_TITLES:
        return {"m"}
    if name.title in vocabulary.FEMALE_TITLES:
        return {"f"}
    # A lone word may be a surname, as in Mrs Thomas.
    return (name.words[0].sexes if len(name.words) > 1 else None) or {"f", "m"}


def _distinctions(name: Name) -> set[str]:
    found = {name.title} if name.title else set()
    return found | {"han"} if name.is_han and name.personal else found


def is_someone_else(label: Label) -> bool:
    """Whether it cannot be the owner: another speaker, or one who is told apart, as a colleague."""
    return label.source == "speaker" or bool(label.qualifier and _particulars(label))


def _particulars(label: Label) -> set[str]:
    """What sets it apart from others of its name. A short alias is one entity's alone."""
    terms = set(subject_terms(label.qualifier)) - {"owner", "user"}
    if label.source == "owner":
        terms.add(OWNER_KEY)
    if label.alias_of and len(label.parsed.words) == 1:
        terms.add(f"#{label.alias_of}")
    return terms


def _by_inclusion(one: Iterable[object], other: Iterable[object]) -> Match:
    ours, theirs = set(one), set(other)
    vaguer = Match.VAGUER if theirs - ours else Match.SAME
    return vaguer | Match.FULLER if ours - theirs else vaguer


def _mirrored(match: Match | None) -> Match | None:
    return ~match if match in (Match.VAGUER, Match.FULLER) and match is not None else match
