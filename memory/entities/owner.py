"""The owner as an entity. Facts call them "the owner", and a question may use their name."""

import regex
from sqlalchemy import Connection, select

from ...record.items import PRIVATE
from ...record.schema import facts, items
from . import labels, scanning, tables
from .names import PERSON
from .tables import mentions

_ANY_FACT = select(facts.c.item_id).limit(1)


def is_owner(db: Connection, entity_id: int) -> bool:
    return any(label.entity_id == entity_id for label in labels.of_owner(db))


def fact_ids(db: Connection) -> list[int]:
    """The owner's facts that say "the owner" or, in another language, name nobody else."""
    people = select(mentions.c.item_id).join(tables.labels)
    people = people.where(mentions.c.item_id == items.c.id, tables.labels.c.type == PERSON)
    query = select(items.c.id).join(facts, facts.c.item_id == items.c.id)
    about = items.c.text.icontains("the owner") | ~people.exists()
    return list(db.scalars(query.where(items.c.origin == "owner", about)))


def reworded(db: Connection, text: str, audience: str) -> str:
    """The question, with "the owner" before the owner's name, so that it meets their facts."""
    own = labels.of_owner(db) if audience == PRIVATE else []
    if not own or not db.scalar(_ANY_FACT):
        return text
    entity_ids = {label.entity_id for label in own}
    if all(entity_ids.isdisjoint(meant) for meant in scanning.named_in(db, text)):
        return text
    words = {word for label in own for word in label.name.split()}
    if name := regex.search(r"\b\L<words>\b", text, regex.IGNORECASE, words=words):
        return f"{text[: name.start()]}the owner {text[name.start() :]}"
    return f"{text} (the owner)"  # It is inflected, or in another script.
