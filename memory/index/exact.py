"""The record's vectors in memory, for exact comparison."""

import threading
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ...models.onnx_model import Floats
from ...record.database import Record, get_property
from . import vectors
from .vectors import PIECE_BITS, VectorBatch

_MOST_BATCHES = 64

_MOST_ITEMS = 30_000


class ExactIndex:
    """Exact nearest neighbours over a copy of the record's vectors."""

    def __init__(self, record: Record, space: str, after: int | None = None) -> None:
        """With `after`, it holds only the vectors that changed since that point in the log."""
        self._record, self._space, self._sequence = record, space, after
        self._batches: list[VectorBatch] = []
        self._lock = threading.Lock()

    def nearest(self, query: Floats, count: int) -> list[int]:
        with self._lock:
            self._catch_up()
            batches = [batch for batch in self._batches if len(batch.ids)]
        if not batches:
            return []
        distances = -np.concatenate([vectors.similarities(b.matrix, query) for b in batches])
        best = np.argpartition(distances, min(count, len(distances)) - 1)[:count]
        return np.concatenate([batch.ids for batch in batches])[best].tolist()

    def load(self) -> None:
        """Read the vectors now, and not at the first search."""
        with self._lock:
            self._catch_up()

    def _catch_up(self) -> None:
        with self._record.read() as db:
            if self._sequence is None:
                self._batches = vectors.everything(db, self._space)
                self._sequence = vectors.last_change(db)
            while changed := vectors.changes_after(db, self._space, self._sequence, 10_000):
                kept = [_without(batch, changed.touched) for batch in self._batches]
                self._batches = [each for each in (*kept, changed.present) if len(each.ids)]
                self._sequence = changed.sequence
        if len(self._batches) > _MOST_BATCHES:
            ids = np.concatenate([batch.ids for batch in self._batches])
            self._batches = [VectorBatch(ids, np.concatenate([b.matrix for b in self._batches]))]


def _without(batch: VectorBatch, ids: list[int]) -> VectorBatch:
    keep = ~np.isin(batch.ids, ids)
    return batch if keep.all() else VectorBatch(batch.ids[keep], batch.matrix[keep])


class VectorCache:
    """The vectors of recently compared items, since most queries share many of them."""

    def __init__(self, record: Record, space: str) -> None:
        self._record, self._space = record, space
        self._lock = threading.Lock()
        self._revision = ""
        self._pieces: dict[int, Floats] = {}

    def pieces(self, ids: Sequence[int]) -> dict[int, Floats]:
        """For each of the items that has vectors, one row a piece."""
        with self._lock, self._record.read() as db:
            revision = get_property(db, "items_revision")
            if revision != self._revision or len(self._pieces) > _MOST_ITEMS:
                self._revision, self._pieces = revision, {}
            missing = [key for key in ids if key not in self._pieces]
            rows = sorted(vectors.pieces_of_items(db, self._space, missing), key=lambda r: r[0])
            matrix, start = VectorBatch.of(rows).matrix, 0
            for item_id, of_item in groupby(row[0] >> PIECE_BITS for row in rows):
                stop = start + len(list(of_item))
                self._pieces[item_id], start = matrix[start:stop], stop
            return {key: self._pieces[key] for key in ids if key in self._pieces}

    def closest_first(self, ids: Sequence[int], query: Floats) -> list[int]:
        """Those of the items that have vectors, ordered by their closest piece."""
        if not (pieces := self.pieces(ids)):
            return []
        found, matrices = np.fromiter(pieces, np.int64), list(pieces.values())
        starts = np.cumsum([0, *map(len, matrices[:-1])])
        best = np.maximum.reduceat(vectors.similarities(np.concatenate(matrices), query), starts)
        return found[np.lexsort((-found, -best))].tolist()
