"""Nearest items by meaning: through Chroma in the process that owns it, else exactly."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ...config.errors import StorageError, one_line
from ...models.onnx_model import Floats
from ...record.database import Record
from . import vectors
from .cache import VectorCache
from .chroma import ChromaIndex, intact_seal
from .exact import ExactIndex

log = logging.getLogger(__name__)

# A write to Chroma costs the same for one vector as for dozens, so the newest wait in a tail that
# is searched exactly.
TAIL_VECTORS = 128
# Each write also saves a map of all ids, so a large index takes large batches.
_LEAST_BATCH, _MOST_BATCH = 1_000, 5_000
# Opening Chroma takes longer than reading this many vectors, and a command may ask only once.
_QUICKER_TO_READ = 20_000
_FIRST_SEARCHES = 3


def _chroma_lock(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock", thread_local=False, blocking=False)


def chroma_is_open(folder: Path) -> bool:
    lock = _chroma_lock(folder)
    try:
        if Path(lock.lock_file).exists():
            with lock:
                return False
    except Timeout:
        return True
    return False


def chroma_identity(record: Record, space: str) -> str:
    return record.keyed_hash("chroma", space).hex()


class SemanticIndex:
    def __init__(self, record: Record, folder: Path, space: str) -> None:
        self._record, self._folder, self._space = record, folder, space
        self.cache = VectorCache(record, space)
        self._ownership = _chroma_lock(folder)
        self._lock = threading.RLock()
        self._chroma: ChromaIndex | None = None
        self._tail: ExactIndex | None = None
        self._exact = ExactIndex(record, space)
        self._closed = False
        self._searches = 0

    def nearest(self, query: Floats, count: int) -> set[int]:
        """Ids of items that include those with the `count` closest pieces."""
        found = None
        with self._lock, self._discarding_on_error():
            self._searches += 1
            if not self._can_stay_shut() and (chroma := self._own()):
                self._tail = self._tail or ExactIndex(self._record, self._space, chroma.sequence)
                found = chroma.nearest(query, count) + self._tail.nearest(query, count)
        if found is None:
            found = self._exact.nearest(query, count)
        return {vector_id >> vectors.PIECE_BITS for vector_id in found}

    def backlog(self) -> int:
        """How many changes wait for this process's Chroma; 0 if it has not opened one."""
        chroma = self._chroma
        with self._record.read() as db:
            return vectors.last_change(db) - chroma.sequence if chroma else 0

    def follow(self) -> bool:
        """Apply one batch of the change log to Chroma. False once there is nothing to do."""
        with self._lock, self._discarding_on_error():
            if chroma := self._own():
                batch = min(_LEAST_BATCH + chroma.sequence // 20, _MOST_BATCH)
                with self._record.read() as db:
                    changed = vectors.changes_after(db, self._space, chroma.sequence, batch)
                if changed:
                    chroma.apply(changed)
                    self._tail = None
                    return True
        return False

    def reset(self) -> bool:
        """Throw Chroma's files away. False if another process owns them."""
        with self._lock:
            if not self._acquire():
                return False
            self._discard()
            return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._chroma:
                self._chroma.close()
            self._chroma = None
            self._ownership.release(force=True)

    def _can_stay_shut(self) -> bool:
        """Not when it is damaged, since opening it is what mends it."""
        if self._chroma or self._searches > _FIRST_SEARCHES:
            return False
        seal = intact_seal(self._folder, chroma_identity(self._record, self._space))
        with self._record.read() as db:
            return seal is not None and seal.sequence <= vectors.last_change(db) < _QUICKER_TO_READ

    def _acquire(self) -> bool:
        try:
            return not self._closed and (
                self._ownership.is_locked or bool(self._ownership.acquire())
            )
        except Timeout:
            return False

    def _own(self) -> ChromaIndex | None:
        if self._chroma is None and self._acquire():
            with self._record.read() as db:
                last_change = vectors.last_change(db)
            identity = chroma_identity(self._record, self._space)
            self._chroma = ChromaIndex(self._folder, identity, last_change)
            self._exact = ExactIndex(self._record, self._space)  # Gives its memory back.
        return self._chroma

    def _discard(self) -> None:
        if self._chroma:
            self._chroma.close()
        self._chroma = self._tail = None
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        try:
            yield
        except (StorageError, KeyboardInterrupt, SystemExit):
            raise
        # A panic in Chroma's Rust code arrives as a bare BaseException.
        except BaseException as error:  # noqa: BLE001
            log.warning("The vector index will be rebuilt: %s", one_line(error))
            if self._ownership.is_locked:
                self._discard()
