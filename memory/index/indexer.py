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
Step = tuple[str, int, int]
"""What a `Progress` is told."""

INDEX_JOB = "index"
OWNERS_STAGE = "Making your own messages searchable by meaning"
OTHERS_STAGE = "Making the rest searchable by meaning"
_EMBED_BATCH = 128
_BATCHES_A_ROUND = 8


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

    def steps(self, *, owners_only: bool = False) -> Iterator[Step]:
        """Catch up in short steps, newest first. A search finds each step's texts at once.

        The owner's messages come first: they are a tenth of a chat's text, and most of its worth.
        """
        yield from self._embedding(owners_only=True)
        if owners_only:
            return
        for number, step in enumerate(self._embedding(owners_only=False), 1):
            yield step
            if number % _BATCHES_A_ROUND == 0:  # Another import may have come meanwhile.
                yield from self._embedding(owners_only=True)
        while self.semantic.follow():
            yield OTHERS_STAGE, 0, 0

    def catch_up(self, progress: Progress = no_progress, *, owners_only: bool = False) -> None:
        for stage, done, total in self.steps(owners_only=owners_only):
            if total:
                progress(stage, done, total)

    def _embedding(self, *, owners_only: bool) -> Iterator[Step]:
        stage, done = OWNERS_STAGE if owners_only else OTHERS_STAGE, 0
        with self._record.read() as db:
            waiting = vectors.unembedded(db, self._embedder.space, owners_only=owners_only)
        for batch in in_batches(waiting, _EMBED_BATCH):
            yield stage, done, len(waiting)
            with self._one_at_a_time:
                self.embed(list(batch))
            done += len(batch)
            if done % (_EMBED_BATCH * _BATCHES_A_ROUND) == 0:
                self.semantic.follow()
        yield stage, done, done

    def rebuild(self, progress: Progress = no_progress) -> bool:
        """Make the indexes anew. False if Chroma was left to the process that owns it."""
        with self._record.write() as db:
            keywords.rebuild(db)
            vectors.forget_missing(db)
        owned = self.semantic.reset()
        self.catch_up(progress)
        return owned
