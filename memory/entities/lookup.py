"""Finds the entities that a name or a question refers to."""

import re

import regex
from sqlalchemy import Connection

from . import labels, merging, vocabulary
from .labels import NAME_CHARS, Label
from .matching import Match, compare
from .names import fold
from .scanning import find_names, han_names_in, known_han_names

_ID = re.compile(r"e([0-9]{1,18})")
_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--\p{Han}]+", regex.VERSION1)
_MOST_WORDS = 40
_MOST_NAMES = 6
_MOST_NAMESAKES = 4


def find_by_name(db: Connection, name: str) -> list[int]:
    """Entities with this id or name. Failing that, those whose name it is a part of."""
    name = " ".join(name.split())[:NAME_CHARS]
    if (number := _ID.fullmatch(name)) and (found := labels.by_id(db, [int(number[1])])):
        return [label.entity_id for label in found.values()]
    if not name:
        return []
    matches = merging.similar(db, Label(name))
    namesakes = [each for each in matches[Match.VAGUER] if fold(each.name) == fold(name)]
    found = [*labels.by_name(db, [name]), *matches[Match.SAME], *namesakes]
    return list(dict.fromkeys(each.entity_id for each in found or matches[Match.VAGUER]))


def named_in(db: Connection, text: str) -> list[list[int]]:
    """For each name in a question, the entities that it may mean."""
    names = [each.name for each in find_names(text) if each.sure]
    names += han_names_in(text, known_han_names(db, [text]))
    found: list[list[Label]] = []
    for name in list(dict.fromkeys(names))[:_MOST_NAMES]:
        matches = merging.similar(db, Label(name))
        found.append([*matches[Match.SAME], *matches[Match.VAGUER]] or matches[Match.FULLER])
        if found[-1]:
            text = text.replace(name, " ")
    found += _in_any_case(db, text)
    meant = (tuple(dict.fromkeys(each.entity_id for each in group)) for group in found if group)
    return [list(ids[:_MOST_NAMESAKES]) for ids in dict.fromkeys(meant)][:_MOST_NAMES]


def _in_any_case(db: Connection, text: str) -> list[list[Label]]:
    """Known names among the text's runs of words, since questions often have no capitals."""
    words = _WORD.findall(text)[:_MOST_WORDS]
    telling = [len(word) > 1 and fold(word) not in vocabulary.NOT_NAMES for word in words]
    runs = {
        range(start, start + length): Label(" ".join(words[start : start + length]))
        for length in (3, 2, 1)
        for start in range(len(words) - length + 1)
        if telling[start] and telling[start + length - 1]
    }
    keys = {span: run.parsed.own_keys for span, run in runs.items()}
    known = [
        (each, each.parsed.own_keys) for each in labels.by_key(db, set().union(*keys.values()))
    ]
    found, taken = list[list[Label]](), set[int]()
    for span, run in runs.items():
        if taken.intersection(span) or fold(run.name) in vocabulary.ALSO_WORDS:
            continue
        near = (each for each, its_keys in known if its_keys & keys[span])
        same = [each for each in near if compare(run, each) in (Match.SAME, Match.VAGUER)]
        if not same and len(span) == 1 and run.parsed.personal:
            same = merging.similar(db, run)[Match.VAGUER]
        if same:
            found.append(same)
            taken.update(span)
    return found
