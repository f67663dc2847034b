"""Embeds items piece by piece, and keeps the vectors in the record, in half precision."""

import threading
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    Row,
    Table,
    Text,
    bindparam,
    func,
    select,
    type_coerce,
)

from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...models.tokens import count_tokens, head_within
from ...record.database import Record, in_batches
from ...record.schema import REBUILT, items, metadata

vectors = Table(
    "vectors",
    metadata,
    # The item's id and the piece's number in one integer: see `index.vectors`.
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("space", Text, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("vector", LargeBinary, nullable=False),
    info=REBUILT,
)

# Which vectors were added or removed, in order. Indexes in other processes follow it.
changes = Table(
    "changes",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("vector_id", BigInteger, nullable=False),
    sqlite_autoincrement=True,
    info=REBUILT,
)


PIECE_BITS = 20
"""A vector's id is its item's id shifted by this much, plus the number of the piece."""

LOST = (items.c.space > "") & ~(
    select(vectors.c.id).where(vectors.c.id == items.c.id * 2**PIECE_BITS).exists()
)
"""True of items that count as embedded but have no vector."""

_OF_ITEM = vectors.c.id.between(bindparam("low"), bindparam("high"))
_OF_ITEMS = (
    select(vectors.c.id, vectors.c.vector)
    .select_from(items)
    .join(
        vectors,
        vectors.c.id.between(items.c.id * 2**PIECE_BITS, (items.c.id + 1) * 2**PIECE_BITS - 1),
    )
    .where(items.c.id.in_(bindparam("ids", expanding=True)))
    # An expression, or for thousands of ids SQLite indexes the space and reads it all for each.
    .where(vectors.c.space.concat("") == bindparam("space"))
)
_IN_SPACE = select(vectors.c.id, vectors.c.vector).where(vectors.c.space == bindparam("space"))
_LAST_CHANGE = select(func.coalesce(func.max(changes.c.sequence), 0))
_CHANGED = (
    select(changes.c.sequence, changes.c.vector_id)
    .where(changes.c.sequence > bindparam("after"))
    .order_by(changes.c.sequence)
    .limit(bindparam("limit"))
)
# Two ranges where `!=` would do, because these can use the index.
_STALE = (items.c.space < bindparam("space")) | (items.c.space > bindparam("space"))
_STALE_AMONG = select(*items.c["id", "text", "thread_id", "position"]).where(
    items.c.id.in_(bindparam("ids", expanding=True)), items.c.space != bindparam("space")
)

Span = tuple[int, int]

_WHOLE_TOKENS = 110
_PIECE_TOKENS = 80
_SENTENCE_END = regex.compile(r"[.!?…]\s+|[。！？；]\s*|\n\s*")

WORD = regex.compile(r"(\p{L}[\p{L}\p{M}]+)(?:['’]s\b)?")
"""A word that may be a name, with its possessive ending."""
ROLE_NAMES = ("user", "assistant")

_NEARBY = 20
_SPEAKERS = (
    select(items.c.speaker)
    .where(
        items.c.thread_id == bindparam("thread"),
        items.c.position.between(bindparam("low"), bindparam("high")),
        items.c.speaker.not_in(ROLE_NAMES),
    )
    .distinct()
)


@dataclass(frozen=True)
class VectorBatch:
    ids: NDArray[np.int64]
    matrix: Floats

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "VectorBatch":
        """Each row starts with an id and a vector."""
        flat = np.frombuffer(b"".join([row[1] for row in rows]), np.dtype("<f2"))
        matrix = flat.astype(np.float32).reshape(len(rows), -1 if rows else 0)
        return cls(np.array([row[0] for row in rows], np.int64), matrix)


@dataclass(frozen=True)
class VectorChanges:
    """What an index must do to catch up to `sequence`."""

    sequence: int
    touched: list[int]
    present: VectorBatch


def last_change(db: Connection) -> int:
    return db.execute(_LAST_CHANGE).scalar_one()


def changes_after(db: Connection, space: str, sequence: int, limit: int) -> VectorChanges | None:
    rows = db.execute(_CHANGED, {"after": sequence, "limit": limit}).all()
    if not rows:
        return None
    touched = sorted({row.vector_id for row in rows})
    present = db.execute(_IN_SPACE.where(vectors.c.id.in_(touched)), {"space": space}).all()
    return VectorChanges(rows[-1].sequence, touched, VectorBatch.of(present))


def everything(db: Connection, space: str) -> list[VectorBatch]:
    return list(map(VectorBatch.of, db.execute(_IN_SPACE, {"space": space}).partitions(10_000)))


def pieces_of_items(db: Connection, space: str, ids: Collection[int]) -> Sequence[Row]:
    return [
        row
        for batch in in_batches(list(ids))
        for row in db.execute(_OF_ITEMS, {"ids": batch, "space": space}).all()
    ]


def similarities(matrix: Floats, query: Floats) -> Floats:
    """Dot products, on one thread and row by row, so that none depends on the other rows."""
    return np.einsum("ij,j->i", matrix, query)


def best_similarity(
    db: Connection, space: str, ids: Collection[int], query: Floats
) -> dict[int, float]:
    """For each of the items that has vectors, the similarity of its closest piece to the query."""
    best: dict[int, float] = {}
    if rows := pieces_of_items(db, space, ids):
        values = similarities(VectorBatch.of(rows).matrix, query).tolist()
        for (vector_id, _), value in zip(rows, values, strict=True):
            item_id = vector_id >> PIECE_BITS
            best[item_id] = max(value, best.get(item_id, value))
    return best


def remove(db: Connection, item_ids: Sequence[int]) -> None:
    ranges = [{"low": key << PIECE_BITS, "high": (key + 1 << PIECE_BITS) - 1} for key in item_ids]
    if ranges:
        doomed = select(vectors.c.id).where(_OF_ITEM)
        db.execute(changes.insert().from_select(["vector_id"], doomed), ranges)
        db.execute(vectors.delete().where(_OF_ITEM), ranges)


def unembedded(db: Connection, space: str, *, owners_only: bool = False) -> Sequence[int]:
    """Ids of searchable items with no vector in this space, the most recently said first."""
    # An expression, or SQLite would walk the whole index of times to find a few rows.
    newest = (type_coerce(items.c.time, BigInteger) + 0).desc(), items.c.id.desc()
    waiting = select(items.c.id).where(_STALE).order_by(*newest)
    if owners_only:
        waiting = waiting.where(items.c.role == "user")
    return array("q", db.scalars(waiting, {"space": space}))


def any_unembedded(db: Connection, space: str) -> bool:
    return db.scalar(select(items.c.id).where(_STALE).limit(1), {"space": space}) is not None


def forget_missing(db: Connection) -> None:
    """Mark the items whose vectors are lost as waiting for new ones."""
    db.execute(items.update().where(LOST).values(space=""))


def embed(record: Record, embedder: Embedder, ids: Sequence[int], stop: threading.Event) -> None:
    """Give the items their vectors. The slow part runs outside any transaction."""
    among = {"ids": ids, "space": embedder.space}
    with record.read() as db:
        stale = db.execute(_STALE_AMONG, among).all()
        names = names_around(db, [(row.thread_id, row.position) for row in stale])
    texts = {row.id: row.text for row in stale}
    names_for = {row.id: names.get(row.thread_id, frozenset()) for row in stale}
    pieces = [
        (item_id, number, span)
        for item_id, text in texts.items()
        for number, span in enumerate(pieces_of(text))
    ]
    if not pieces:
        return
    matrix: list[NDArray[np.float16]] = []
    for batch in in_batches(pieces, 128):
        if stop.is_set():
            return
        said = [without_names(texts[key][slice(*span)], names_for[key]) for key, _, span in batch]
        matrix.extend(embedder.embed(said).astype("<f2"))
    with record.write() as db:
        # Meanwhile another process may have embedded, revised or erased some of them.
        waiting = {
            row.id for row in db.execute(_STALE_AMONG, among) if texts.get(row.id) == row.text
        }
        if not waiting:
            return
        remove(db, list(waiting))
        rows = [
            {
                "id": item_id << PIECE_BITS | number,
                "space": embedder.space,
                "start": span[0],
                "stop": span[1],
                "vector": vector.tobytes(),
            }
            for (item_id, number, span), vector in zip(pieces, matrix, strict=True)
            if item_id in waiting
        ]
        db.execute(vectors.insert(), rows)
        db.execute(changes.insert(), [{"vector_id": row["id"]} for row in rows])
        db.execute(items.update().where(items.c.id.in_(waiting)).values(space=embedder.space))


def pieces_of(text: str) -> list[Span]:
    """Cut a text into spans that the embedder can read whole, at sentence ends where it can."""
    if count_tokens(text[: _WHOLE_TOKENS * 4 + 4]) <= _WHOLE_TOKENS:
        return [(0, len(text))]
    spans, start = [], 0
    while start < len(text):
        piece = head_within(text[start : start + _PIECE_TOKENS * 4], _PIECE_TOKENS)
        length = len(piece)
        if start + length < len(text):
            ends = [match.end() for match in _SENTENCE_END.finditer(piece, length // 3)]
            length = ends[-1] if ends else piece.rfind(" ", length // 2) + 1 or length
        spans.append((start, start + length))
        start += length
    return spans


def names_around(
    db: Connection, places: Iterable[tuple[int | None, int | None]]
) -> dict[int, frozenset[str]]:
    """For each thread, the words in the names of those who speak near these positions in it."""
    positions: dict[int, list[int]] = {}
    for thread_id, position in places:
        if thread_id is not None and position is not None:
            positions.setdefault(thread_id, []).append(position)
    names = {}
    for thread_id, held in positions.items():
        near = {"thread": thread_id, "low": min(held) - _NEARBY, "high": max(held) + _NEARBY}
        names[thread_id] = frozenset(WORD.findall(" ".join(db.scalars(_SPEAKERS, near))))
    return names


def without_names(text: str, names: Collection[str]) -> str:
    """The text without its speakers' names, for embedding.

    People who talk to each other keep saying each other's names, and an embedder then finds all
    their messages alike. Who spoke is matched apart.
    """
    if not any(name in text for name in names):
        return text
    return WORD.sub(lambda word: "" if word[1] in names else word[0], text).strip() or text
