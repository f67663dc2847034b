"""Near twins: messages by one speaker that differ only in numbers or in a word or two."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from sqlalchemy import Connection

from ...record.items import Item, load_items
from ..index.terms import subject_terms, terms_of
from .arms import Indexes
from .candidates import ContextItem
from .query import Query

_COMPARED_CHARS = 400
_ALIKE = 0.7
_LEAST_WORDS = 2
_MOST_COUNTED, _READ_AT_ONCE = 2_000, 32
# Fewer than these may be a value and its changes, or the very list that was asked for.
_CROWD, _CROWD_IN_A_LIST = 5, 25


@dataclass
class Twins:
    """Messages that are like the first of them."""

    words: frozenset[str]
    members: list[Item | ContextItem] = field(default_factory=list)

    def is_crowd(self, query: Query) -> bool:
        """Whether one of them should stand for all."""
        if len(self.members) >= crowd_size(query):
            return True
        repeated = len(self.members) > 1 and len({each.text for each in self.members}) == 1
        return repeated and not query.need.is_wide


def crowd_size(query: Query) -> int:
    return _CROWD_IN_A_LIST if query.need.is_wide else _CROWD


def group_twins(found: Iterable[Item | ContextItem]) -> list[Twins]:
    """The messages in groups, each in the order given."""
    groups: dict[str | None, list[Twins]] = {}
    by_word: dict[tuple[str | None, str], list[int]] = {}
    messages = [(each, _words(each)) for each in found if each.position is not None]
    counts = Counter(chain.from_iterable(words for _, words in messages))
    for each, words in messages:
        if len(words) < _LEAST_WORDS:
            continue
        theirs = groups.setdefault(each.speaker, [])
        rarest = (word for word in _rarest(words, counts) if counts[word] > 1)
        places = [by_word.setdefault((each.speaker, word), []) for word in rarest]
        near = (theirs[at] for at in sorted(set().union(*places)))
        group = next((group for group in near if _are_alike(words, group.words)), None)
        if group is None:
            for groups_with_word in places:
                groups_with_word.append(len(theirs))
            theirs.append(group := Twins(words))
        group.members.append(each)
    return [group for theirs in groups.values() for group in theirs]


def thin_out(db: Connection, query: Query, ids: Sequence[int]) -> list[int]:
    """A ranking with no more twins than it takes to know them for a crowd."""
    found = load_items(db, ids)
    groups = group_twins(found[key] for key in ids)
    surplus = {each.id for group in groups for each in group.members[crowd_size(query) :]}
    return [key for key in ids if key not in surplus]


def all_twins(
    db: Connection, indexes: Indexes, query: Query, first: Item | ContextItem
) -> list[Item]:
    """The message and its twins within the query's scope, oldest first."""
    words = _words(first)
    terms = [term for term in subject_terms((first.text or "")[:_COMPARED_CHARS]) if term in words]
    best_first = (key for key, _ in islice(indexes.keywords.search(terms), _MOST_COUNTED))
    alike = list(load_items(db, [first.id]).values())
    # Twins score alike, so they come together, and a batch with none of them is past the last.
    while batch := list(islice(best_first, _READ_AT_ONCE)):
        found = load_items(db, batch).values()
        if not (new := [each for each in found if _are_alike(words, _words(each))]):
            break
        theirs = (each for each in new if each.kind == "message" and each.speaker == first.speaker)
        kept = set(query.compiled_scope.keep(db, [each.id for each in theirs])) - {first.id}
        alike += (each for each in new if each.id in kept)
    return sorted(alike, key=lambda each: (each.time, each.id))


def _words(said: Item | ContextItem) -> frozenset[str]:
    text = said.text or ""
    if len(text) > _COMPARED_CHARS:  # Long texts often open alike, so their ends count too.
        text = f"{text[: _COMPARED_CHARS // 2]} {text[-_COMPARED_CHARS // 2 :]}"
    return frozenset(filter(str.isalpha, terms_of(text)))


def _rarest(words: frozenset[str], counts: Counter[str]) -> list[str]:
    """More words than a twin can lack, in one fixed order. So two twins share one of these."""
    in_order = sorted(sorted(words), key=counts.__getitem__)
    return in_order[: len(words) - int(_ALIKE * len(words)) + 1]


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(one & other)
    return shared >= _ALIKE * (len(one) + len(other) - shared)
