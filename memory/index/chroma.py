"""The embedded Chroma. It holds ids and vectors only, and one process at a time opens it.

Damaged files can crash Chroma's native code, so they are never handed to it: a seal, written after
each change, says what the files looked like and how far into the change log they reach.
"""

import json
import shutil
import struct
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...models.onnx_model import Floats
from .vectors import Changes

_SEAL = "seal.json"
# The start of hnswlib's header: how many vectors the files hold, and the bytes of each.
_COUNT_AND_SIZE = struct.Struct("<20x2Q")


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
            sketch = [path.stat().st_size, zlib.crc32(file.read(65_536))]
        described[path.relative_to(folder).as_posix()] = sketch
    return described


def _blank_unused_bytes(folder: Path) -> None:
    """Chroma fills them from uninitialised memory, which can hold any text this process has seen.

    They are the room for vectors to come, and the vectors' lengths, which inner products never use.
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


def write_changes(collection: Any, changed: Changes) -> None:
    present = changed.present.ids.tolist()
    if gone := set(changed.touched).difference(present):
        collection.delete([str(vector_id) for vector_id in gone])
    if present:
        collection.upsert([str(each) for each in present], changed.present.matrix)


class ChromaIndex:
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

    def apply(self, changed: Changes) -> None:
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
