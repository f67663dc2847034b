"""The owner's merges and splits, which no rule or model overturns."""

from collections.abc import Collection
from itertools import product

from sqlalchemy import Connection, select

from ...config.errors import InputError
from . import changes, decisions, labels, merging
from .labels import Label
from .scanning import linked_labels
from .tables import mentions
from .words import fold


def merge(db: Connection, one: int, other: int) -> None:
    ours, theirs = labels.beside(db, [one]), labels.beside(db, [other])
    if ours == theirs:
        raise InputError(f"Both are e{ours[0].entity_id} already.")
    decisions.retract(db, decisions.between(db, _ids(ours), _ids(theirs)))
    # Anchored at the fullest names, since a short one may yet turn out to be someone else's.
    first, second = (max(side, key=_fullness) for side in (ours, theirs))
    decisions.decide(db, first.id, second.id, True, "owner", None)
    merging.reconsider(db, ours + theirs)


def split_names(db: Connection, entity_id: int, names: Collection[str]) -> tuple[int, int]:
    """Take these names, in all their cases, out of the entity. Returns a label of each part."""
    group = labels.beside(db, [entity_id])
    leaving: list[Label] = []
    for name in names:
        if not (found := [label for label in group if _is_called(label, name)]):
            known = ", ".join(dict.fromkeys(label.name for label in group))
            raise InputError(f"e{entity_id} has no name {name!r}. Its names are {known}.")
        leaving += found
    return _part(db, [label for label in group if label not in leaving], leaving)


def split_items(db: Connection, entity_id: int, item_ids: Collection[int]) -> tuple[int, int]:
    """Say that these items are about another of the same name. Returns a label of each part."""
    group, linked = labels.beside(db, [entity_id]), linked_labels(db, item_ids)
    for item_id in item_ids:
        if not set(linked[item_id]) & set(group):
            raise InputError(f"Item {item_id} does not mention e{entity_id}.")
    staying, leaving = list[Label](), list[Label]()
    moved = mentions.c.item_id.in_(item_ids)
    for label in group:
        its = mentions.c.label_id == label.id
        if not db.scalar(select(mentions.c.item_id).where(its, ~moved).limit(1)):
            leaving.append(label)
            continue
        staying.append(label)
        if any(label in found for found in linked.values()):
            leaving.append(labels.create(db, label))
            db.execute(mentions.update().where(its, moved).values(label_id=leaving[-1].id))
    changes.note(db, "item_id", item_ids)
    return _part(db, staying, leaving)


def _part(db: Connection, staying: list[Label], leaving: list[Label]) -> tuple[int, int]:
    if not staying:
        raise InputError("That is all of the entity, so there is nothing to split it from.")
    decisions.retract(db, decisions.between(db, _ids(staying), _ids(leaving)))
    for one, other in product(_ids(staying), _ids(leaving)):
        decisions.decide(db, one, other, False, "owner", None)
    for side in (staying, leaving):  # What was joined through the other side stays together.
        for label in side[1:]:
            merging.join(db, side[0].id, label.id, "owner", None)
    return staying[0].id, leaving[0].id


def _is_called(label: Label, name: str) -> bool:
    if fold(name) in (fold(label.name), fold(f"{label.name} ({label.qualifier})")):
        return True
    words, asked = label.parsed.words, fold(name).split()
    return len(words) == len(asked) and all(
        text in word.forms for word, text in zip(words, asked, strict=True)
    )


def _fullness(label: Label) -> tuple[int, int]:
    return len(label.parsed.words), len(label.qualifier)


def _ids(group: list[Label]) -> set[int]:
    return {label.id for label in group}
