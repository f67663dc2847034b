"""The vectors of recently compared items, kept in memory. Most queries share many of them."""

import threading
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ...models.onnx_model import Floats
from ...record.database import Record, get_property
from . import vectors
from .vectors import PIECE_BITS, VectorBatch

_MOST_ITEMS = 30_000


class VectorCache:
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
        pieces = self.pieces(ids)
        found = np.fromiter(pieces, np.int64)
        return found[
            np.lexsort((-found, -best_similarities(list(pieces.values()), query)))
        ].tolist()


def best_similarities(pieces: list[Floats], query: Floats) -> NDArray[np.float32]:
    """For each item, that of its closest piece."""
    if not pieces:
        return np.zeros(0, np.float32)
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return np.maximum.reduceat(vectors.similarities(np.concatenate(pieces), query), starts)
