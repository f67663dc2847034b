"""The embedded Chroma. It holds ids and vectors only, and one process at a time opens it.

Damaged files can crash Chroma's native code, so they are never handed to it: a seal, written after
each change, says what the files looked like and how far into the change log they reach.
"""

import json
import logging
import shutil
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...config.errors import StorageError, one_line
from ...models.onnx_model import Floats
from ...models.subprocess_worker import SubprocessWorker
from ...record.database import Record
from . import vectors
from .exact import ExactIndex, VectorCache
from .vectors import VectorChanges

_SEAL = "seal.json"
# The start of hnswlib's header: how many vectors the files hold, and the bytes of each.
_COUNT_AND_SIZE = struct.Struct("<20x2Q")

log = logging.getLogger(__name__)

# A write to Chroma costs the same for one vector as for dozens, so the newest wait in a tail that
# is searched exactly.
TAIL_VECTORS = 128
# Each write also saves a map of all ids, so a large index takes large batches.
_LEAST_BATCH, _MOST_BATCH = 1_000, 5_000
# Opening Chroma takes longer than reading this many vectors, and a command may ask only once.
_FEWEST_FOR_CHROMA = 20_000
_FIRST_SEARCHES = 3
_BATCH_SECONDS = 3_600


@dataclass
class Seal:
    identity: str
    """Which record and vector space the files belong to."""
    sequence: int = 0
    count: int = 0
    files: dict[str, list[int]] | None = None


def intact_seal(folder: Path, identity: str) -> Seal | None:
    """The folder's seal, if the files are as it describes them."""
    try:
        seal = Seal(**json.loads((folder / _SEAL).read_text(encoding="utf-8")))
        return seal if seal.identity == identity and seal.files == _describe(folder) else None
    except (OSError, ValueError, TypeError):
        return None


def _describe(folder: Path) -> dict[str, list[int]]:
    described = {"chroma.sqlite3": [(folder / "chroma.sqlite3").stat().st_size]}
    for path in folder.glob("*/*"):
        with path.open("rb") as file:
            checksum = [path.stat().st_size, zlib.crc32(file.read(65_536))]
        described[path.relative_to(folder).as_posix()] = checksum
    return described


def _blank_unused_bytes(folder: Path) -> None:
    """Zero the unused bytes of Chroma's files.

    Chroma fills them from uninitialised memory, which can hold any text this process has seen. They
    are the room for vectors to come, and the vectors' lengths, which inner products never use.
    """
    for header in folder.glob("*/header.bin"):
        count, size = _COUNT_AND_SIZE.unpack_from(header.read_bytes())
        for name, used in (("data_level0.bin", count * size), ("length.bin", 0)):
            path = header.with_name(name)
            with path.open("r+b") as file:
                file.seek(used)
                file.write(bytes(max(path.stat().st_size - used, 0)))


def client_settings() -> Any:
    from chromadb.config import Settings

    # Without `_env_file`, Chroma takes settings from any .env in the working folder.
    options: Any = {"anonymized_telemetry": False, "_env_file": None}
    return Settings(**options)


def open_collection(client: Any, name: str) -> Any:
    hnsw = {"space": "ip", "ef_search": 400, "max_neighbors": 24}
    return client.get_or_create_collection(
        name, configuration={"hnsw": hnsw}, embedding_function=None
    )


def write_changes(collection: Any, changed: VectorChanges) -> None:
    present = changed.present.ids.tolist()
    if gone := set(changed.touched).difference(present):
        collection.delete([str(vector_id) for vector_id in gone])
    if present:
        collection.upsert([str(each) for each in present], changed.present.matrix)


class ChromaIndex:
    """An open Chroma folder. It is emptied first unless its seal is intact."""

    def __init__(self, folder: Path, identity: str, last_change: int) -> None:
        import chromadb

        seal = intact_seal(folder, identity)
        # A seal ahead of the log means that the record was restored from an older copy.
        if seal is None or seal.sequence > last_change:
            shutil.rmtree(folder, ignore_errors=True)
            seal = Seal(identity)
        self._folder, self._seal = folder, seal
        self._client: Any = chromadb.PersistentClient(folder, client_settings())
        try:
            self._collection = open_collection(self._client, "memory")
            if self._collection.count() != seal.count:
                raise ValueError("it does not hold the vectors it was given")
            self._write_seal()
        except BaseException:
            self._client.close()
            raise

    @property
    def sequence(self) -> int:
        return self._seal.sequence

    def apply(self, changed: VectorChanges) -> None:
        (self._folder / _SEAL).unlink()
        write_changes(self._collection, changed)
        self._seal.sequence, self._seal.count = changed.sequence, self._collection.count()
        self._write_seal()

    def nearest(self, query: Floats, count: int) -> list[int]:
        if not self._seal.count:
            return []
        found = self._collection.query([query], n_results=min(count, self._seal.count), include=[])
        return [int(vector_id) for vector_id in found["ids"][0]]

    def close(self) -> None:
        self._client.close()

    def _write_seal(self) -> None:
        _blank_unused_bytes(self._folder)
        self._seal.files = _describe(self._folder)
        (self._folder / _SEAL).write_text(json.dumps(asdict(self._seal)), encoding="utf-8")


def _chroma_lock(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock", thread_local=False, blocking=False)


def _childs_lock(folder: Path) -> FileLock:
    return FileLock(f"{folder}-child.lock", blocking=False)


def _write_batch(folder: Path, identity: str, last_change: int, changed: VectorChanges) -> None:
    """What the child of the folder's owner runs."""
    with (
        _childs_lock(folder).acquire(blocking=True),
        closing(ChromaIndex(folder, identity, last_change)) as chroma,
    ):
        chroma.apply(changed)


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
    """Finds the nearest items by meaning: through Chroma if this process owns it, else exactly."""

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
        self._is_rebuilding = False
        self._child: SubprocessWorker | None = None

    def nearest(self, query: Floats, count: int) -> set[int]:
        """Ids of items that include those with the `count` closest pieces."""
        self._searches += 1
        if (found := self._nearest_in_chroma(query, count)) is None:
            found = self._exact.nearest(query, count)
        return {vector_id >> vectors.PIECE_BITS for vector_id in found}

    def backlog(self) -> int:
        """How many changes wait for this process's Chroma; 0 if it has not opened one."""
        chroma = self._chroma
        if not (chroma or self._is_rebuilding):
            return 0
        with self._record.read() as db:
            return vectors.last_change(db) - (chroma.sequence if chroma else 0)

    def follow(self) -> bool:
        """Apply one batch of the change log to Chroma. False once there is nothing to do."""
        self._search_exactly_if(self.backlog() > _LEAST_BATCH)
        with self._lock, self._discarding_on_error():
            if self._is_rebuilding and self._follow_in_child():
                return True
            self._end_rebuilding()
            if (chroma := self._open_chroma()) and (changed := self._batch_after(chroma.sequence)):
                chroma.apply(changed)
                self._tail = None
                return True
        return False

    def reset(self) -> bool:
        """Throw Chroma's files away. False if another process owns them."""
        with self._lock:
            if not self._acquire():
                return False
        with self._record.read() as db:
            last_change = vectors.last_change(db)
        self._search_exactly_if(last_change > _LEAST_BATCH)
        with self._lock:
            if owned := self._acquire():  # It may have been closed since.
                self._discard()
            return owned

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._close_chroma()
            self._end_rebuilding()
            self._ownership.release(force=True)

    def _nearest_in_chroma(self, query: Floats, count: int) -> list[int] | None:
        if self._is_rebuilding:
            return None
        with self._lock, self._discarding_on_error():
            if not self._can_skip_chroma() and (chroma := self._open_chroma()):
                self._tail = self._tail or ExactIndex(self._record, self._space, chroma.sequence)
                return chroma.nearest(query, count) + self._tail.nearest(query, count)
        return None

    def _search_exactly_if(self, is_far_behind: bool) -> None:
        """Keep searches away from Chroma until it has caught up, if this process makes any."""
        if is_far_behind and self._searches and not self._is_rebuilding:
            self._exact.load()  # Here, so that no search waits for it.
            self._is_rebuilding = True

    def _follow_in_child(self) -> bool:
        """Have a child process write a batch, since Chroma stops every Python thread meanwhile."""
        if not self._acquire():
            return False
        self._close_chroma()
        identity = chroma_identity(self._record, self._space)
        with self._record.read() as db:
            last_change = vectors.last_change(db)
        seal = intact_seal(self._folder, identity)
        sequence = seal.sequence if seal and seal.sequence <= last_change else 0
        if last_change - sequence < TAIL_VECTORS:
            return False
        self._child = self._child or SubprocessWorker()
        batch = (self._folder, identity, last_change, self._batch_after(sequence))
        self._child.call_blocking(_write_batch, *batch, seconds=_BATCH_SECONDS)
        return True

    def _end_rebuilding(self) -> None:
        self._is_rebuilding = False
        if self._child:
            self._child.stop()

    def _batch_after(self, sequence: int) -> VectorChanges | None:
        size = min(_LEAST_BATCH + sequence // 20, _MOST_BATCH)
        with self._record.read() as db:
            return vectors.changes_after(db, self._space, sequence, size)

    def _can_skip_chroma(self) -> bool:
        """Whether an exact search is quicker. Never if Chroma is damaged: opening it mends it."""
        if self._chroma or self._searches > _FIRST_SEARCHES:
            return False
        seal = intact_seal(self._folder, chroma_identity(self._record, self._space))
        with self._record.read() as db:
            return bool(seal and seal.sequence <= vectors.last_change(db) < _FEWEST_FOR_CHROMA)

    def _acquire(self) -> bool:
        if self._closed or self._ownership.is_locked:
            return not self._closed
        try:
            with _childs_lock(self._folder):  # A killed owner's child may still be writing.
                return bool(self._ownership.acquire())
        except Timeout:
            return False

    def _open_chroma(self) -> ChromaIndex | None:
        if self._chroma is None and self._acquire():
            with self._record.read() as db:
                last_change = vectors.last_change(db)
            identity = chroma_identity(self._record, self._space)
            self._chroma = ChromaIndex(self._folder, identity, last_change)
            self._exact = ExactIndex(self._record, self._space)  # Gives its memory back.
        return self._chroma

    def _close_chroma(self) -> None:
        if self._chroma:
            self._chroma.close()
        self._chroma = self._tail = None

    def _discard(self) -> None:
        self._close_chroma()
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
            self._end_rebuilding()  # The next search opens it, and so has it caught up.
            if self._ownership.is_locked:
                self._discard()
