"""Finds the episodes whose index entries rest on a fact that has ended or was undone."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from ...memory.index.terms import subject_terms
from ...record.items import derived_from
from ...record.schema import facts, items, revisions
from .entries import ShelfEntry

_SHARE_OF_TERMS = 2 / 3
_WHO = frozenset(subject_terms("owner user владелец пользователь"))

_successor = items.alias("successor")
_ENDED = (
    select(items.c.id, items.c.text, _successor.c.id, _successor.c.text)
    .join_from(facts, items, items.c.id == facts.c.item_id)
    .outerjoin(_successor, _successor.c.id == facts.c.closed_by)
    .where(facts.c.valid_to.is_not(None))
)
_UNDONE = (
    select(items.c.id, items.c.text)
    .join_from(revisions, items, items.c.id == revisions.c.fact_id)
    .where(revisions.c.action == "add", revisions.c.undone, items.c.text.is_not(None))
)


def ended_facts(db: Connection) -> int:
    return db.execute(select(func.count(facts.c.valid_to))).scalar_one()


def outdated(db: Connection, entries: Sequence[ShelfEntry]) -> set[int]:
    """An entry rests on a fact if it says most of it, and not what took its place.

    One that was shelved after the change is the owner's later word, and stands.
    """
    fallen = [*db.execute(_ENDED), *((*row, None, None) for row in db.execute(_UNDONE))]
    if not fallen:
        return set()
    saying: dict[str, set[int]] = {}
    for entry in entries:
        for term in subject_terms(f"{entry.title} {entry.digest}"):
            saying.setdefault(term, set()).add(entry.id)
    sources = derived_from(db, [*(entry.id for entry in entries), *(row[0] for row in fallen)])
    found = set()
    for fact_id, text, successor_id, successor in fallen:
        old, new = (set(subject_terms(each or "")) - _WHO for each in (text, successor))
        lost, gained = old - new, new - old
        shared = Counter(key for term in old for key in saying.get(term, ()))
        for key in set[int]().union(*(saying.get(term, ()) for term in lost)):
            same_talk = not set(sources.get(key, ())).isdisjoint(sources.get(fact_id, ()))
            needed = len(old) / 2 if same_talk else max(len(old) * _SHARE_OF_TERMS, 2)
            told = sum(key in saying.get(term, ()) for term in gained) * 2 > len(gained)
            is_later = not same_talk and successor_id is not None and key > successor_id
            if shared[key] >= needed and not told and not is_later:
                found.add(key)
    return found
