"""Merges labels by rule. What the rules cannot settle is queued as a close call."""

from collections.abc import Collection, Iterable
from itertools import product

from sqlalchemy import Connection, select

from ...record.schema import items
from . import decisions, labels
from .decisions import Reason
from .labels import Label
from .matching import Match, compare
from .names import PERSON, UNKNOWN
from .tables import mentions

_CLOSE_CALLS_A_LABEL = 3


def settle(db: Connection, unsettled: Collection[Label], run_id: int | None = None) -> None:
    """Join each label to its other spellings, then reconsider the short names it bears on."""
    short = list(unsettled)
    for label in unsettled:
        matches = similar(db, label)
        for other in matches[Match.SAME]:
            join(db, label.id, other.id, "name", run_id)
        # A close call costs a model call, so names that were merely imported start none.
        close = [each for each in matches[Match.CLOSE] if "model" in (label.source, each.source)]
        for other in close[:_CLOSE_CALLS_A_LABEL]:
            queue(db, label.id, other.id)
        short += matches[Match.FULLER]
    refit(db, short, run_id)


def similar(db: Connection, label: Label) -> dict[Match, list[Label]]:
    """The stored labels that this one could be, by how it stands to them; the likeliest first."""
    name = label.parsed
    found = {*labels.by_key(db, name.own_keys), *labels.by_key(db, name.part_keys)}
    forms = name.words[0].forms

    def distance(other: Label) -> tuple[bool, bool, int]:
        return other.name != label.name, forms.isdisjoint(other.parsed.words[0].forms), other.id

    matches = {match: list[Label]() for match in Match.__members__.values()}
    for other in sorted(found, key=distance):
        if other.id != label.id and (match := compare(label, other)) is not None:
            matches[match].append(other)
    return matches


def refit(db: Connection, short: Iterable[Label], run_id: int | None = None) -> None:
    """Anna is Anna Smirnova for as long as there is no other Anna whom she could be."""
    fits = {label.id: similar(db, label)[Match.VAGUER] for label in dict.fromkeys(short)}
    # Fuller names first: Anna fits one entity only once Anna S. has joined Anna Smirnova.
    for label_id, fuller in sorted(fits.items(), key=lambda pair: len(pair[1])):
        if not fuller:
            continue
        ids = {each.id for each in fuller}
        earlier = decisions.between(db, {label_id}, ids)
        ids -= {each.other(label_id) for each in earlier if each.same is False}
        now = labels.by_id(db, ids)
        if len({each.entity_id for each in now.values()}) == 1:
            join(db, label_id, min(now), "only fit", run_id)
        else:
            decisions.retract(db, [each for each in earlier if each.reason == "only fit"])


def reconsider(db: Connection, changed: Collection[Label]) -> None:
    """After entities were joined or parted, a short name may fit one of them, or no longer."""
    refit(db, [short for label in changed for short in similar(db, label)[Match.FULLER]])


def join(db: Connection, one: int, other: int, reason: Reason, run_id: int | None) -> bool:
    """Make the two labels' entities one, unless something known speaks against it."""
    if not (sides := _sides(db, one, other)):
        return False
    ours, theirs = sides
    if any(each.same is False for each in _decided(db, ours, theirs)):
        return False
    if reason != "owner" and _have_rival_names(ours, theirs, {one, other}):
        return False
    if reason not in ("owner", "model") and _seem_different(db, ours, theirs, reason):
        return False
    decisions.decide(db, one, other, True, reason, run_id)
    return True


def queue(db: Connection, one: int, other: int) -> None:
    sides = _sides(db, one, other)
    if sides and not _decided(db, *sides):
        decisions.decide(db, one, other, None, "waiting", None)


def _sides(db: Connection, one: int, other: int) -> tuple[list[Label], list[Label]] | None:
    """The labels of each one's entity, if they are two entities."""
    both = labels.beside(db, [one, other])
    entity_id = next((label.entity_id for label in both if label.id == one), None)
    ours = [label for label in both if label.entity_id == entity_id]
    theirs = [label for label in both if label.entity_id != entity_id]
    return (ours, theirs) if ours and theirs else None


def _decided(db: Connection, ours: list[Label], theirs: list[Label]) -> list[decisions.Decision]:
    return decisions.between(db, {each.id for each in ours}, {each.id for each in theirs})


def _seem_different(db: Connection, ours: list[Label], theirs: list[Label], reason: Reason) -> bool:
    one, other = ({label.type for label in side} - {UNKNOWN} for side in (ours, theirs))
    if reason == "only fit" and any(each.parsed.personal for each in theirs):
        other = other or {PERSON}  # The city of Victoria is not Victoria Hale.
    return bool(one and other and one.isdisjoint(other)) or _talk_to_each_other(db, ours, theirs)


def _have_rival_names(ours: list[Label], theirs: list[Label], judged: set[int]) -> bool:
    """Two merges with "Anna" must not make Anna Petrova and Anna Smirnova one person."""
    full = [
        [each for each in side if each.parsed.personal and len(each.parsed.words) > 1]
        for side in (ours, theirs)
    ]
    return all(full) and not any(
        {one.id, other.id} == judged or compare(one, other) is not None
        for one, other in product(*full)
    )


def _talk_to_each_other(db: Connection, ours: list[Label], theirs: list[Label]) -> bool:
    """Bob and Robert are two people if both speak in one thread."""
    speakers = [[each.id for each in side if each.source == "speaker"] for side in (ours, theirs)]
    if not all(speakers):
        return False
    spoken_in = select(items.c.thread_id).join(mentions)
    one, other = (spoken_in.where(mentions.c.label_id.in_(ids)) for ids in speakers)
    return db.execute(one.intersect(other)).first() is not None
