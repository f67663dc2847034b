"""Merges what only the embedder can see is the same: Germany and 德国, sister and сестра."""

from collections.abc import Callable

import numpy as np
from sqlalchemy import Connection, bindparam

from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...record.database import Record
from . import labels, merging, tables
from .labels import SELECT_LABELS, Label
from .matching import Match, compare_names
from .names import PERSON, Name, script_of

# On a scale from 0 for unrelated words to 1, so that they mean much the same for any embedder.
_SAME, _CLOSE = 0.93, 0.75
_UNRELATED = ["invoice", "яблоко", "火山", "Lisbon"]
_BATCH = 128

_space, _vector = tables.labels.c.space, tables.labels.c.vector
_STORE = tables.labels.update().where(tables.labels.c.id == bindparam("label"))


def unembedded(db: Connection, space: str, limit: int = _BATCH) -> list[Label]:
    waiting = SELECT_LABELS.where((_space < space) | (_space > space)).limit(limit)
    return [Label(*row) for row in db.execute(waiting)]


def compare_next(record: Record, embedder: Embedder, unrelated: Callable[[], float]) -> bool:
    """Embed some new labels and merge their translations. False if there were none."""
    with record.read() as db:
        new = unembedded(db, embedder.space)
    if not new:
        return False
    vectors = embedder.embed([_text(label) for label in new])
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


def _text(label: Label) -> str:
    """What is embedded. A person's name has no meaning to compare; their qualifier has."""
    return label.qualifier if label.type == PERSON else label.name


def _embedded(db: Connection, space: str, type: str) -> tuple[list[Label], Floats]:
    query = SELECT_LABELS.add_columns(_vector).where(_space == space, tables.labels.c.type == type)
    rows = db.execute(query).all()
    matrix = np.frombuffer(b"".join(row.vector for row in rows), "<f2").reshape(len(rows), -1)
    return [Label(*columns) for *columns, _ in rows], matrix.astype(np.float32)


def _join_translation(db: Connection, label: Label, known: list[Label], similarity: Floats) -> None:
    """Join the label to its nearest in another script. In its own, that is usually a rival."""
    for index in sorted(np.flatnonzero(similarity >= _CLOSE), key=lambda each: -similarity[each]):
        other = known[index]
        if script_of(_text(other)) == script_of(_text(label)):
            continue
        if label.type == PERSON and not _are_namesakes(label.parsed, other.parsed):
            continue
        qualified = label.type != PERSON and label.qualifier and other.qualifier
        if similarity[index] < _SAME or qualified or _digits(label) != _digits(other):
            merging.queue_close_call(db, label.id, other.id)
        elif merging.join(db, label.id, other.id, "meaning", None):
            merging.reconsider(db, [label, other])
        return


def _are_namesakes(one: Name, other: Name) -> bool:
    return compare_names(one, other) not in (None, Match.CLOSE)


def _digits(label: Label) -> list[str]:
    return [each for each in _text(label) if each.isdigit()]
