"""Changes to the graph that share the caller's transaction. None of them runs a model."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, Select, bindparam, select

from ...config.limits import storable
from ...record.database import change_in, in_batches
from ...record.items import load_item
from ...record.schema import items
from . import labels, merging, tables
from .labels import NAME_CHARS, Label
from .matching import Match, compare
from .names import PERSON, UNKNOWN
from .scanning import add_mentions, linked_labels
from .tables import IDS, causes, label_keys, log_changes, mentions, pairs

_MOST_ALIASES = 8
_TYPES = {
    **dict.fromkeys(["", "other"], UNKNOWN),
    **dict.fromkeys(["people", "human"], PERSON),
    **dict.fromkeys(["organisation", "org", "company"], "organization"),
    **dict.fromkeys(["location", "city", "country"], "place"),
}
_AT_EITHER_END = causes.c.cause_id.in_(IDS) | causes.c.effect_id.in_(IDS)
_CAUSES = select(causes).where(_AT_EITHER_END)
_MENTIONED = select(mentions.c.item_id, tables.labels.c.entity_id).join_from(
    mentions, tables.labels
)
_ENTITIES = _MENTIONED.where(mentions.c.item_id.in_(IDS))
_own, _own_label = mentions.alias(), tables.labels.alias()
_NAMED_WITH = (
    select(mentions.c.item_id, tables.labels.c.entity_id)
    .join_from(_own_label, _own)
    .join(
        mentions, (mentions.c.item_id == _own.c.item_id) & (mentions.c.label_id != _own.c.label_id)
    )
    .join(tables.labels, tables.labels.c.id == mentions.c.label_id)
    .where(_own_label.c.entity_id == bindparam("entity"))
)


@dataclass(frozen=True)
class Named:
    """An entity as extraction saw it."""

    name: str
    type: str
    aliases: Sequence[str] = ()
    qualifier: str | None = None
    """Tells it from others of its name: "sister", "colleague in sales"."""
    is_owner: bool = False


def link(
    db: Connection, item_id: int, named: Sequence[Named], run_id: int | None = None
) -> list[int]:
    """Note that the item is about these entities, and return their ids. Blank names are skipped."""
    item = load_item(db, item_id)
    if item.text is None or item.replaced:
        return []
    main_ids, used, new = list[int](), list[Label](), list[Label]()
    for main, *aliases in filter(None, map(_as_labels, named)):
        stored, new_main = labels.get_or_create(db, [main])
        main = stored[main]
        aliases = [replace(alias, alias_of=main.id) for alias in aliases]
        stored, new_aliases = labels.get_or_create(db, aliases)
        for alias in new_aliases:
            merging.decide(db, main.id, alias.id, True, "alias", run_id)
        main_ids.append(main.id)
        used += [main, *(stored[alias] for alias in aliases)]
        new += [*new_main, *new_aliases]
    linked = {label.id for label in linked_labels(db, [item_id])[item_id]}
    unlinked = {label.id: label for label in used if label.id not in linked}
    add_mentions(db, ((item, label) for label in unlinked.values()))
    merging.merge_new(db, new, run_id)
    merged = labels.by_id(db, main_ids)
    return [merged[each].entity_id for each in main_ids]


def _as_labels(named: Named) -> list[Label]:
    """The main label, then those of its aliases."""
    if not (name := _tidy(named.name)):
        return []
    type = _tidy(named.type).casefold()
    names = dict.fromkeys(filter(None, [name, *map(_tidy, named.aliases[:_MOST_ALIASES])]))
    qualifier = _tidy(named.qualifier or "")
    source = "owner" if named.is_owner else "model"
    found = [Label(each, _TYPES.get(type, type), qualifier, source) for each in names]
    # A full name leads, or everyone who shares the short one would be given it.
    main = next((each for each in found[1:] if compare(found[0], each) is Match.VAGUER), found[0])
    return [main, *(each for each in found if each != main)]


def _tidy(text: str) -> str:
    return " ".join(storable(text).split())[:NAME_CHARS]


def add_cause(db: Connection, cause_item_id: int, effect_item_id: int) -> None:
    row = {"cause_id": cause_item_id, "effect_id": effect_item_id}
    known = db.execute(select(causes).filter_by(**row)).first()
    if cause_item_id != effect_item_id and not known:
        db.execute(causes.insert(), row)
        log_changes(db, "item_id", row.values())


def causal_links(db: Connection, item_ids: Collection[int]) -> list[tuple[int, int]]:
    """The causes and effects in which these items are either."""
    batches = in_batches(list(item_ids))
    return sorted({(c, e) for batch in batches for c, e in db.execute(_CAUSES, {"ids": batch})})


def causal_neighbours(db: Connection, item_ids: Collection[int]) -> list[int]:
    """The other items that caused these or came of them, those of the first item first."""
    rank = {item_id: index for index, item_id in enumerate(item_ids)}
    ends = (pair for link in causal_links(db, rank) for pair in (link, link[::-1]))
    found = sorted((rank[near], far) for near, far in ends if near in rank and far not in rank)
    return list(dict.fromkeys(far for _, far in found))


def entities_of(db: Connection, item_ids: Collection[int]) -> dict[int, list[int]]:
    """For each item that mentions any, its entities' ids."""
    found = grouped(db.execute(_ENTITIES, {"ids": list(item_ids)}).all())
    return {item_id: sorted(set(ids)) for item_id, ids in found.items()}


def items_of(db: Connection, entity_id: int, kind: str | None = None) -> list[int]:
    """The items that mention the entity under any of its names, oldest first."""
    label_ids = [label.id for label in labels.of_same_entities(db, [entity_id])]
    query = select(mentions.c.item_id).where(mentions.c.label_id.in_(label_ids))
    if kind:
        query = query.join(items).where(items.c.kind == kind)
    return list(dict.fromkeys(db.scalars(query.order_by(mentions.c.time, mentions.c.item_id))))


def items_by_entity(db: Connection, among: Select, audience: str) -> dict[int, list[int]]:
    """For each entity, those of the selected items that mention it to this audience, in order."""
    named = _MENTIONED.where(mentions.c.item_id.in_(among), mentions.c.audience == audience)
    rows = sorted(map(tuple, db.execute(named.distinct()).all()))
    return grouped((entity_id, item_id) for item_id, entity_id in rows)


def named_with(db: Connection, entity_id: int) -> dict[int, list[int]]:
    """For each item that mentions the entity and others too, those others."""
    return grouped(db.execute(_NAMED_WITH, {"entity": entity_id}))


def grouped(id_pairs: Iterable[Sequence[int]]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for key, value in id_pairs:
        found.setdefault(key, []).append(value)
    return found


def undo_merges(db: Connection, run_id: int) -> None:
    """Part what the run joined. The rules do not join it again."""
    for low, high, *_ in db.execute(select(pairs).filter_by(run_id=run_id, same=True)).all():
        merging.decide(db, low, high, False, "owner", None)


def withdraw(db: Connection, item_ids: Collection[int]) -> None:
    """Take the items out of the graph, with every name that only they support."""
    linked, causal = linked_labels(db, item_ids), causal_links(db, item_ids)
    touched = {*linked, *(end for ends in causal for end in ends)}
    for batch in in_batches(list(touched.intersection(item_ids))):
        db.execute(mentions.delete().where(mentions.c.item_id.in_(batch)))
        db.execute(causes.delete().where(_AT_EITHER_END), {"ids": batch})
    log_changes(db, "item_id", touched)
    _delete_unmentioned(db, {label.id: label for found in linked.values() for label in found})


def withdraw_names(db: Connection, item_id: int, is_gone: Callable[[str], bool]) -> None:
    """Unlink an item that has lost words from the names that went with them."""
    linked = linked_labels(db, [item_id])[item_id]
    gone = {each.id: each for each in linked if is_gone(each.name) or is_gone(each.qualifier)}
    db.execute(
        mentions.delete().where(mentions.c.item_id == item_id, mentions.c.label_id.in_(gone))
    )
    log_changes(db, "item_id", [item_id])
    _delete_unmentioned(db, gone)


def _delete_unmentioned(db: Connection, named: dict[int, Label]) -> None:
    mentioned = select(mentions.c.item_id).where(mentions.c.label_id == bindparam("id")).limit(1)
    gone = {key: one for key, one in named.items() if not db.scalar(mentioned, {"id": key})}
    left = [label for label in labels.of_same_entities(db, gone) if label.id not in gone]
    merging.retract(db, merging.decisions_about(db, gone))
    change_in(db, label_keys.delete(), label_keys.c.label_id, gone)
    change_in(db, tables.labels.delete(), tables.labels.c.id, gone)
    log_changes(db, "label_id", gone)
    # Names that were joined through a deleted one may still belong together.
    merging.merge_new(db, left)
    merging.reconsider(db, gone.values())
