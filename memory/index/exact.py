"""Exact nearest neighbours over a copy of the record's vectors in memory."""

import threading

import numpy as np

from ...models.onnx_model import Floats
from ...record.database import Record
from . import vectors
from .vectors import VectorBatch

_MOST_BATCHES = 64


class ExactIndex:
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

    def _catch_up(self) -> None:
        with self._record.read() as db:
            if self._sequence is None:
                self._batches = list(vectors.everything(db, self._space))
                self._sequence = vectors.last_change(db)
            while changed := vectors.changes_after(db, self._space, self._sequence, 10_000):
                kept = [_without(batch, changed.touched) for batch in self._batches]
                self._batches = [each for each in (*kept, changed.present) if len(each.ids)]
                self._sequence = changed.sequence
        if len(self._batches) > _MOST_BATCHES:
            self._batches = [
                VectorBatch(
                    np.concatenate([batch.ids for batch in self._batches]),
                    np.concatenate([batch.matrix for batch in self._batches]),
                )
            ]


def _without(batch: VectorBatch, ids: list[int]) -> VectorBatch:
    keep = ~np.isin(batch.ids, ids)
    return batch if keep.all() else VectorBatch(batch.ids[keep], batch.matrix[keep])
