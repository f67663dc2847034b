"""A label is one way in which something was named. An entity is a group of labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Literal

from sqlalchemy import Connection, Select, bindparam, select

from ...record.database import in_batches
from ...record.items import PRIVATE
from ...record.schema import items
from ..batches.skipping import WITHHELD
from .names import PERSON, UNKNOWN, Name, read_name
from .tables import IDS, label_keys, labels, log_changes, mentions

Source = Literal["text", "speaker", "model", "owner"]
"""Where a name is from. An `owner` label is a name of the owner's own."""

NAME_CHARS = 120
OWNER_KEY = "#owner"
# More labels than this under one key are too many to tell apart by name.
_MOST_UNDER_KEYS = 200


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    type: str = UNKNOWN
    qualifier: str = ""
    source: Source = "text"
    alias_of: int | None = None
    id: int = 0
    entity_id: int = 0

    @property
    def parsed(self) -> Name:
        return read_name(self.name, self.type)


@dataclass(frozen=True)
class Entity:
    """A person, place or thing: a group of labels under its fullest name."""

    id: int
    name: str
    type: str
    aliases: list[str] = field(default_factory=list)
    qualifier: str | None = None

    @property
    def full_name(self) -> str:
        return f"{self.name} ({self.qualifier})" if self.qualifier else self.name


SELECT_LABELS = select(*(labels.c[each.name] for each in fields(Label)))
_BY_ID = SELECT_LABELS.where(labels.c.id.in_(IDS))
_BY_NAME = SELECT_LABELS.where(labels.c.name.in_(IDS)).order_by(labels.c.id)
_BY_ENTITY = SELECT_LABELS.where(labels.c.entity_id.in_(IDS)).order_by(labels.c.id)
_UNDER_KEYS = select(label_keys.c.label_id).where(label_keys.c.key.in_(IDS))
_BY_KEY = SELECT_LABELS.where(labels.c.id.in_(_UNDER_KEYS))
_SOME_BY_KEY = SELECT_LABELS.where(labels.c.id.in_(_UNDER_KEYS.limit(_MOST_UNDER_KEYS)))
_OWN_ENTITY = labels.update().where(labels.c.id == bindparam("new")).values(entity_id=labels.c.id)


def _load(db: Connection, query: Select, values: Collection[object]) -> list[Label]:
    batches = in_batches(list(values))
    return [Label(*row) for batch in batches for row in db.execute(query, {"ids": batch})]


def by_id(db: Connection, ids: Collection[int]) -> dict[int, Label]:
    return {label.id: label for label in _load(db, _BY_ID, ids)}


def by_name(db: Connection, names: Collection[str]) -> list[Label]:
    return _load(db, _BY_NAME, names)


def by_key(db: Connection, keys: Collection[str], *, capped: bool = True) -> list[Label]:
    return _load(db, _SOME_BY_KEY if capped else _BY_KEY, keys)


def of_owner(db: Connection) -> list[Label]:
    return by_key(db, [OWNER_KEY])


def of_entities(db: Connection, entity_ids: Collection[int]) -> list[Label]:
    return _load(db, _BY_ENTITY, entity_ids)


def of_same_entities(db: Connection, label_ids: Collection[int]) -> list[Label]:
    """All labels of the entities that these labels belong to."""
    return of_entities(db, {label.entity_id for label in by_id(db, label_ids).values()})


def fit_to_show(db: Connection, entity_id: int) -> list[Label]:
    """The entity's labels, less those that only withheld imports use."""
    used = select(mentions.c.item_id).join(items).where(~WITHHELD).limit(1)
    group = of_entities(db, [entity_id])
    return [label for label in group if db.scalar(used.where(mentions.c.label_id == label.id))]


def create(db: Connection, label: Label) -> Label:
    compared = label.source == "model" and (label.type != PERSON or label.qualifier)
    row = {**asdict(label), "space": "" if compared else None}
    del row["id"]
    new = db.execute(labels.insert().returning(labels.c.id), row).scalar_one()
    db.execute(_OWN_ENTITY, {"new": new})
    label = replace(label, id=new, entity_id=new)
    _add_keys(db, [label])
    log_changes(db, "label_id", [new])
    return label


def get_or_create(
    db: Connection, wanted: Collection[Label]
) -> tuple[dict[Label, Label], list[Label]]:
    """The stored label for each wanted one, and those of them that are new."""
    stored: dict[Label, Label] = {}
    for label in by_name(db, {each.name for each in wanted}):
        stored.setdefault(replace(label, id=0, entity_id=0), label)
    new = {each: create(db, each) for each in dict.fromkeys(wanted) if each not in stored}
    return stored | new, list(new.values())


def rebuild_keys(db: Connection) -> None:
    db.execute(label_keys.delete())
    for rows in db.execute(SELECT_LABELS).partitions(2_000):
        _add_keys(db, (Label(*row) for row in rows))


def _add_keys(db: Connection, new: Iterable[Label]) -> None:
    rows = []
    for label in new:
        rows += [{"key": key, "label_id": label.id} for key in label.parsed.stored_keys]
        if label.source == "owner":
            rows.append({"key": OWNER_KEY, "label_id": label.id})
    db.execute(label_keys.insert(), rows)


def adopt_owners_speakers(db: Connection) -> list[Label]:
    """Mark the speakers of an older home who only ever spoke as the owner. Returns them."""
    others = select(mentions.c.item_id).join(items).where(mentions.c.label_id == labels.c.id)
    others = others.where(items.c.role != "user")
    query = labels.update().where(labels.c.source == "speaker", ~others.exists())
    ids = db.scalars(query.values(source="owner").returning(labels.c.id)).all()
    if ids:
        db.execute(label_keys.insert(), [{"key": OWNER_KEY, "label_id": each} for each in ids])
    return list(by_id(db, ids).values())


def load_entities(
    db: Connection, ids: Collection[int], audience: str = PRIVATE
) -> dict[int, Entity]:
    """Each id's entity, which after a merge has another id. A group gets only names it has used."""
    asked = by_id(db, ids)
    groups = defaultdict[int, list[Label]](list)
    heard = select(mentions.c.item_id).where(mentions.c.audience == audience).limit(1)
    for label in of_entities(db, {label.entity_id for label in asked.values()}):
        if audience == PRIVATE or db.scalar(heard.where(mentions.c.label_id == label.id)):
            groups[label.entity_id].append(label)
    entities = {entity_id: _as_entity(group) for entity_id, group in groups.items()}
    return {key: entities[one.entity_id] for key, one in asked.items() if one.entity_id in entities}


def _as_entity(group: list[Label]) -> Entity:
    def fitness(label: Label) -> tuple[bool, int, bool, bool]:
        words = label.parsed.words
        plain = all(word.text in word.forms for word in words)
        return not label.alias_of, len(words), label.type != UNKNOWN, plain

    ranked = sorted(group, key=fitness, reverse=True)
    name, *aliases = dict.fromkeys(label.name for label in ranked)
    types = (label.type for label in ranked if label.type != UNKNOWN)
    type = next(types, PERSON if ranked[0].parsed.personal else UNKNOWN)
    qualifier = next((label.qualifier for label in ranked if label.qualifier), None)
    if any(label.source == "owner" for label in group):
        qualifier = "the owner"
    return Entity(group[0].entity_id, name, type, aliases, qualifier)
