"""Vectors on a Chroma server, which every process may search and any one may bring up to date."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from ...config.errors import EverthreadError, one_line
from ...config.loading import load_settings
from ...config.paths import Home
from ...config.sections import ChromaSettings
from ...models.onnx_model import Floats
from ...record.database import Record
from ...record.leases import Lease
from . import vectors
from .chroma import SemanticIndex, chroma_identity, client_settings, open_collection, write_changes
from .exact import ExactIndex, VectorCache

log = logging.getLogger(__name__)

_BATCH = 1_000
_TIMEOUT_SECONDS = 10
_REST_SECONDS = 30


class ChromaDown(EverthreadError):
    """The Chroma server did not answer."""


def semantic_index(record: Record, home: Home, space: str) -> "SemanticIndex | ServedIndex":
    if (chosen := load_settings(home).chroma).url:
        return ServedIndex(record, chosen, space, home)
    return SemanticIndex(record, home.chroma, space)


class ServedIndex:
    """The vector index on a Chroma server. While that is down, the record is searched exactly."""

    def __init__(self, record: Record, settings: ChromaSettings, space: str, home: Home) -> None:
        self._record, self._settings, self._space = record, settings, space
        self._agent = home.root.name if home.parent else ""  # A clone has its origin's key.
        self.cache = VectorCache(record, space)
        self._lock = threading.Lock()
        self._client: Any = None
        self._sequence = 0
        self._exact = ExactIndex(record, space)
        self._tail = (0, self._exact)
        self._retry_at = 0.0

    def nearest(self, query: Floats, count: int) -> set[int]:
        found, tail = [], self._exact
        with suppress(ChromaDown), self._collection() as collection:
            if sequence := self._sequence:
                near = collection.query([query], n_results=count, include=[])
                if self._tail[0] != sequence:
                    self._tail = (sequence, ExactIndex(self._record, self._space, sequence))
                    self._exact = ExactIndex(self._record, self._space)  # Gives its memory back.
                found, tail = [int(each) for each in near["ids"][0]], self._tail[1]
        return {each >> vectors.PIECE_BITS for each in found + tail.nearest(query, count)}

    def backlog(self) -> int:
        with self._record.read() as db:
            behind = vectors.last_change(db) - self._sequence
        return behind if time.monotonic() >= self._retry_at else 0

    def follow(self) -> bool:
        """Send one batch of the change log. False if there is none, or another process is at it."""
        with self._lease() as ours, suppress(ChromaDown), self._collection() as collection:
            with self._record.read() as db:
                changed = ours and vectors.changes_after(db, self._space, self._sequence, _BATCH)
            if changed:
                write_changes(collection, changed)
                collection.modify(metadata={"sequence": changed.sequence})
                self._sequence = changed.sequence
                return True
        return False

    def reset(self) -> bool:
        with self._lease() as ours, suppress(ChromaDown), self._collection() as collection:
            if ours:
                self._client.delete_collection(collection.name)
                self._sequence = 0
            return ours
        return False

    def close(self) -> None:
        if self._client:
            self._client.close()

    def reach(self) -> None:
        """Raises ChromaDown unless the server answers."""
        with self._pausing_on_failure():
            self._connected()

    @contextmanager
    def _collection(self) -> Iterator[Any]:
        """The collection, fetched anew since another process may have changed or rebuilt it."""
        name = f"everthread-{chroma_identity(self._record, self._space + self._agent)}"
        with self._pausing_on_failure():
            collection = open_collection(self._connected(), name)
            sequence = (collection.metadata or {}).get("sequence", 0)
            with self._record.read() as db:
                is_ahead = sequence > vectors.last_change(db)
            if is_ahead:  # The record was restored from an older copy.
                self._client.delete_collection(name)
                collection, sequence = open_collection(self._client, name), 0
            self._sequence = sequence
            yield collection

    @contextmanager
    def _pausing_on_failure(self) -> Iterator[None]:
        if time.monotonic() < self._retry_at:
            raise ChromaDown
        try:
            yield
        except EverthreadError:
            raise
        except Exception as error:
            self._retry_at = time.monotonic() + _REST_SECONDS
            failure = ChromaDown(f"{self._settings.url}: {one_line(error)}")
            log.warning("Searching without Chroma for now. %s", failure)
            raise failure from error

    @contextmanager
    def _lease(self) -> Iterator[bool]:
        lease = Lease(self._record, "chroma")
        try:
            yield lease.take()
        finally:
            lease.release()

    def _connected(self) -> Any:
        import chromadb
        import httpx

        with self._lock:
            if self._client is None:
                url, token = self._settings.url or "", self._settings.token
                headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
                # Chroma's client waits for ever, from its first request on.
                heartbeat = f"{url.rstrip('/')}/api/v2/heartbeat"
                httpx.get(heartbeat, headers=headers, timeout=_TIMEOUT_SECONDS).raise_for_status()
                parts = urlsplit(url)
                is_secure = parts.scheme == "https"
                port = parts.port or (443 if is_secure else 80)
                self._client = chromadb.HttpClient(
                    parts.hostname or "", port, is_secure, headers, client_settings()
                )
                self._client._server._session.timeout = _TIMEOUT_SECONDS
        return self._client
