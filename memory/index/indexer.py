"""Keeps every index in step with the record."""

import threading
from collections.abc import Callable, Iterator, Sequence

from filelock import FileLock

from ...config.paths import Home
from ...models.encoders import Embedder
from ...record.database import Record, in_batches
from . import keywords, vectors
from .chroma import TAIL_VECTORS
from .chroma_server import semantic_index

Progress = Callable[[str, int, int], None]
"""Told a stage's name, how much of it is done, and its total."""

INDEX_JOB = "index"
_EMBED_BATCH = 128


def no_progress(stage: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


class Indexer:
    def __init__(self, record: Record, home: Home, embedder: Embedder) -> None:
        self._record, self._embedder = record, embedder
        self._interrupted = threading.Event()
        # An import and a worker would otherwise both embed each batch.
        self._one_at_a_time = FileLock(home.root / "embedding.lock")
        self.semantic = semantic_index(record, home, embedder.space)
        with record.read() as db:
            current = keywords.is_current(db)
        if not current:
            with record.write() as db:
                if not keywords.is_current(db):
                    keywords.rebuild(db)

    def embed(self, ids: Sequence[int]) -> None:
        vectors.embed(self._record, self._embedder, ids, self._interrupted)

    def interrupt(self) -> None:
        """Give up any embedding under way, because the agent is closing. It is done next time."""
        self._interrupted.set()

    def is_behind(self) -> bool:
        with self._record.read() as db:
            if vectors.any_unembedded(db, self._embedder.space):
                return True
        return self.semantic.backlog() >= TAIL_VECTORS

    def steps(self) -> Iterator[tuple[int, int]]:
        """Catch up in short steps, newest first, yielding how many items are done and the total."""
        with self._record.read() as db:
            waiting = vectors.unembedded(db, self._embedder.space)
        done = 0
        for batch in in_batches(waiting, _EMBED_BATCH):
            yield done, len(waiting)
            with self._one_at_a_time:
                self.embed(list(batch))
            done += len(batch)
            if done % (_EMBED_BATCH * 8) == 0:
                self.semantic.follow()
        yield done, done
        while self.semantic.follow():
            yield done, done

    def catch_up(self, progress: Progress = no_progress) -> None:
        for done, total in self.steps():
            if total:
                progress("Embedding", done, total)

    def rebuild(self, progress: Progress = no_progress) -> bool:
        """Make the indexes anew. False if Chroma was left to the process that owns it."""
        with self._record.write() as db:
            keywords.rebuild(db)
            vectors.forget_missing(db)
        owned = self.semantic.reset()
        self.catch_up(progress)
        return owned
