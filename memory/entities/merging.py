"""Decides which labels are one entity: by their words, or as translations (Germany, 德国).

What neither decides is queued as a close call for a model.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, select

from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...record.database import Record, in_batches
from ...record.schema import items
from . import labels, tables
from .labels import SELECT_LABELS, Label
from .matching import Match, compare, compare_names, is_someone_else
from .names import PERSON, UNKNOWN, script_of
from .tables import IDS, log_changes, mentions, pairs

Reason = Literal["name", "only fit", "alias", "meaning", "model", "owner", "waiting"]

_ABOUT = select(pairs).where(pairs.c.low_id.in_(IDS) | pairs.c.high_id.in_(IDS))
_DELETE = pairs.delete().where(
    pairs.c.low_id == bindparam("low"), pairs.c.high_id == bindparam("high")
)
_MOVE = tables.labels.update().where(tables.labels.c.id == bindparam("label"))

_CLOSE_CALLS_A_LABEL = 3

# On a scale from 0 for unrelated words to 1, so that they mean much the same for any embedder.
_SAME_SIMILARITY, _CLOSE_SIMILARITY = 0.93, 0.75
_UNRELATED = ["invoice", "яблоко", "火山", "Lisbon"]
_EMBED_BATCH = 128

_space, _vector = tables.labels.c.space, tables.labels.c.vector
_STORE = tables.labels.update().where(tables.labels.c.id == bindparam("label"))


class Decision(NamedTuple):
    """Whether two labels name the same thing, and why. `same` is None for a close call."""

    low_id: int
    high_id: int
    same: bool | None
    reason: Reason
    run_id: int | None

    def other(self, label_id: int) -> int:
        return self.low_id + self.high_id - label_id


def decisions_about(db: Connection, label_ids: Collection[int]) -> list[Decision]:
    batches = in_batches(list(label_ids))
    return [Decision(*row) for batch in batches for row in db.execute(_ABOUT, {"ids": batch})]


def decisions_between(
    db: Connection, ours: Collection[int], theirs: Collection[int]
) -> list[Decision]:
    return [
        each
        for each in decisions_about(db, ours)
        if (each.low_id in ours and each.high_id in theirs)
        or (each.low_id in theirs and each.high_id in ours)
    ]


def close_calls(db: Connection, limit: int) -> list[Decision]:
    query = select(pairs).where(pairs.c.reason == "waiting").limit(limit)
    return [Decision(*row) for row in db.execute(query)]


def decide(
    db: Connection, one: int, other: int, same: bool | None, reason: Reason, run_id: int | None
) -> None:
    """Store a decision about two labels, in place of any earlier one."""
    low, high = sorted((one, other))
    replaced = db.execute(_DELETE, {"low": low, "high": high}).rowcount
    db.execute(pairs.insert(), Decision(low, high, same, reason, run_id)._asdict())
    if same or replaced:
        regroup(db, [low, high])


def retract(db: Connection, decisions: Collection[Decision]) -> None:
    if decisions:
        db.execute(_DELETE, [{"low": each.low_id, "high": each.high_id} for each in decisions])
        regroup(db, {label_id for each in decisions if each.same for label_id in each[:2]})


def regroup(db: Connection, label_ids: Collection[int]) -> None:
    """Work out anew which labels are one entity, among these and those beside them."""
    before = {label.id: label.entity_id for label in labels.of_same_entities(db, label_ids)}
    joins = (each[:2] for each in decisions_about(db, before) if each.same)
    moved = {
        key: new for key, new in _lowest_connected(before, joins).items() if new != before[key]
    }
    if moved:
        db.execute(_MOVE, [{"label": key, "entity_id": new} for key, new in moved.items()])
        log_changes(db, "label_id", moved)


def _lowest_connected(ids: Iterable[int], joins: Iterable[tuple[int, int]]) -> dict[int, int]:
    parent = {each: each for each in ids}

    def lowest(each: int) -> int:
        while parent[each] != each:
            parent[each] = parent[parent[each]]
            each = parent[each]
        return each

    for one, other in joins:
        low, high = sorted((lowest(one), lowest(other)))
        parent[high] = low
    return {each: lowest(each) for each in parent}


def merge_new(db: Connection, new: Collection[Label], run_id: int | None = None) -> None:
    """Join each label to its other spellings, then reconsider the short names it bears on."""
    short = list(new)
    for label in new:
        if label.source == "owner":
            for other in labels.of_owner(db):
                join(db, label.id, other.id, "owner", run_id)
        matches = similar(db, label)
        for other in matches[Match.SAME]:
            join(db, label.id, other.id, "name", run_id)
        # A close call costs a model call, so names that were merely imported start none.
        close = [each for each in matches[Match.CLOSE] if "model" in (label.source, each.source)]
        for other in close[:_CLOSE_CALLS_A_LABEL]:
            queue_close_call(db, label.id, other.id)
        short += matches[Match.FULLER]
    join_short_names(db, short, run_id)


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


def join_short_names(db: Connection, short: Iterable[Label], run_id: int | None = None) -> None:
    """Join each short name to a fuller one, while it fits only one entity.

    Anna is Anna Smirnova for as long as there is no other Anna whom she could be.
    """
    fits = {label.id: similar(db, label)[Match.VAGUER] for label in dict.fromkeys(short)}
    # Fuller names first: Anna fits one entity only once Anna S. has joined Anna Smirnova.
    for label_id, fuller in sorted(fits.items(), key=lambda pair: len(pair[1])):
        if not fuller:
            continue
        ids = {each.id for each in fuller}
        earlier = decisions_between(db, {label_id}, ids)
        ids -= {each.other(label_id) for each in earlier if each.same is False}
        now = labels.by_id(db, ids)
        if len({each.entity_id for each in now.values()}) == 1:
            join(db, label_id, min(now), "only fit", run_id)
        else:
            retract(db, [each for each in earlier if each.reason == "only fit"])


def reconsider(db: Connection, changed: Collection[Label]) -> None:
    """Check the short names again after these labels' entities were joined or parted."""
    join_short_names(db, [short for label in changed for short in similar(db, label)[Match.FULLER]])


def join(db: Connection, one: int, other: int, reason: Reason, run_id: int | None) -> bool:
    """Make the two labels' entities one, unless something known speaks against it."""
    if not (sides := _sides(db, one, other)):
        return False
    ours, theirs = sides
    if any(each.same is False for each in decisions_across(db, ours, theirs)):
        return False
    if reason != "owner" and _have_rival_names(ours, theirs, {one, other}):
        return False
    if reason != "owner" and _are_owner_and_namesake(ours, theirs):
        return False
    if reason not in ("owner", "model") and _seem_different(db, ours, theirs, reason):
        return False
    decide(db, one, other, True, reason, run_id)
    return True


def queue_close_call(db: Connection, one: int, other: int) -> None:
    sides = _sides(db, one, other)
    if sides and not decisions_across(db, *sides) and not _are_owner_and_namesake(*sides):
        decide(db, one, other, None, "waiting", None)


def _sides(db: Connection, one: int, other: int) -> tuple[list[Label], list[Label]] | None:
    """The labels of each one's entity, if they are two entities."""
    both = labels.of_same_entities(db, [one, other])
    entity_id = next((label.entity_id for label in both if label.id == one), None)
    ours = [label for label in both if label.entity_id == entity_id]
    theirs = [label for label in both if label.entity_id != entity_id]
    return (ours, theirs) if ours and theirs else None


def decisions_across(db: Connection, ours: list[Label], theirs: list[Label]) -> list[Decision]:
    return decisions_between(db, {each.id for each in ours}, {each.id for each in theirs})


def _are_owner_and_namesake(ours: list[Label], theirs: list[Label]) -> bool:
    return any(
        any(label.source == "owner" for label in one) and any(map(is_someone_else, other))
        for one, other in ((ours, theirs), (theirs, ours))
    )


def _seem_different(db: Connection, ours: list[Label], theirs: list[Label], reason: Reason) -> bool:
    one, other = ({label.type for label in side} - {UNKNOWN} for side in (ours, theirs))
    if reason == "only fit" and any(each.parsed.personal for each in theirs):
        other = other or {PERSON}  # The city of Victoria is not Victoria Hale.
    return bool(one and other and one.isdisjoint(other)) or _talk_to_each_other(db, ours, theirs)


def _have_rival_names(ours: list[Label], theirs: list[Label], judged: set[int]) -> bool:
    """Whether the two sides have different full names.

    Two merges with "Anna" must not make Anna Petrova and Anna Smirnova one person.
    """
    full = [
        [each for each in side if each.parsed.personal and len(each.parsed.words) > 1]
        for side in (ours, theirs)
    ]
    return all(full) and not any(
        {one.id, other.id} == judged or compare(one, other) is not None
        for one, other in product(*full)
    )


def _talk_to_each_other(db: Connection, ours: list[Label], theirs: list[Label]) -> bool:
    """Whether both speak in one thread, which shows that Bob and Robert are two people."""
    speakers = [[each.id for each in side if each.source == "speaker"] for side in (ours, theirs)]
    if not all(speakers):
        return False
    spoken_in = select(items.c.thread_id).join(mentions)
    one, other = (spoken_in.where(mentions.c.label_id.in_(ids)) for ids in speakers)
    return db.execute(one.intersect(other)).first() is not None


def unembedded(db: Connection, space: str, limit: int = _EMBED_BATCH) -> list[Label]:
    waiting = SELECT_LABELS.where((_space < space) | (_space > space)).limit(limit)
    return [Label(*row) for row in db.execute(waiting)]


def merge_translations(record: Record, embedder: Embedder, unrelated: Callable[[], float]) -> bool:
    """Embed some new labels and merge their translations. False if there were none."""
    with record.read() as db:
        new = unembedded(db, embedder.space)
    if not new:
        return False
    vectors = embedder.embed([_compared_text(label) for label in new])
    floor = unrelated()
    rows = [
        {"label": label.id, "space": embedder.space, "vector": vector.astype("<f2").tobytes()}
        for label, vector in zip(new, vectors, strict=True)
    ]
    with record.write() as db:
        db.execute(_STORE, rows)
        present = labels.by_id(db, [label.id for label in new])
        for type in {label.type for label in present.values()}:
            known, matrix = _embedded(db, embedder.space, type)
            for label, vector in zip(new, vectors, strict=True):
                if label.type == type and label.id in present:
                    _join_translation(db, label, known, (matrix @ vector - floor) / (1 - floor))
    return True


def similarity_of_unrelated_words(embedder: Embedder) -> float:
    unrelated = embedder.embed(_UNRELATED)
    return float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean())


def _compared_text(label: Label) -> str:
    """What is embedded. A person's name has no meaning to compare; their qualifier has."""
    return label.qualifier if label.type == PERSON else label.name


def _embedded(db: Connection, space: str, type: str) -> tuple[list[Label], Floats]:
    query = SELECT_LABELS.add_columns(_vector).where(_space == space, tables.labels.c.type == type)
    rows = db.execute(query).all()
    matrix = np.frombuffer(b"".join(row.vector for row in rows), "<f2").reshape(len(rows), -1)
    return [Label(*columns) for *columns, _ in rows], matrix.astype(np.float32)


def _join_translation(db: Connection, label: Label, known: list[Label], similarity: Floats) -> None:
    """Join the label to its nearest in another script. In its own, that is usually a rival."""
    for index in sorted(
        np.flatnonzero(similarity >= _CLOSE_SIMILARITY), key=lambda each: -similarity[each]
    ):
        other = known[index]
        if script_of(_compared_text(other)) == script_of(_compared_text(label)):
            continue
        if label.type == PERSON and compare_names(label.parsed, other.parsed) in (
            None,
            Match.CLOSE,
        ):
            continue
        qualified = label.type != PERSON and label.qualifier and other.qualifier
        if similarity[index] < _SAME_SIMILARITY or qualified or _digits(label) != _digits(other):
            queue_close_call(db, label.id, other.id)
        elif join(db, label.id, other.id, "meaning", None):
            reconsider(db, [label, other])
        return


def _digits(label: Label) -> list[str]:
    return [each for each in _compared_text(label) if each.isdigit()]
