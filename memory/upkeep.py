"""Gives new items their vectors and entities: at once, but without holding the caller up."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from ..config.errors import EverthreadError
from ..record.database import Record
from ..record.items import load_items
from .entities.entities import Entities
from .index.indexer import INDEX_JOB, Indexer, Progress, no_progress

log = logging.getLogger(__name__)

ENTITIES_JOB = "entities"

_AT_ONCE_TOKENS = 1_000


class Upkeep:
    def __init__(self, record: Record, indexer: Indexer, entities: Entities) -> None:
        self._record, self._indexer, self._entities = record, indexer, entities
        self._thread = ThreadPoolExecutor(1, "everthread-indexing")
        self._last: Future[None] | None = None
        self.after_import: list[Callable[[], None]] = []
        """Called once the owner's imported messages have their vectors."""

    def index_soon(self, ids: Sequence[int]) -> None:
        self._last = self._thread.submit(self._index, ids)

    def wait(self) -> None:
        """Wait for indexing under way, so that a search finds what was said a moment ago."""
        if self._last:
            self._last.result()

    def jobs_needed(self) -> list[str]:
        """The jobs whose index is behind: after a crash, a long text or a change of embedder."""
        self.wait()
        indexes = {INDEX_JOB: self._indexer, ENTITIES_JOB: self._entities}
        return [job for job, index in indexes.items() if index.is_behind()]

    def find_entities(self, progress: Progress = no_progress) -> None:
        try:
            for done, total in self._entities.steps():
                if total:
                    progress("Finding names", done, total)
        except EverthreadError as error:
            log.warning("The entity graph will catch up later: %s", error)

    def close(self) -> None:
        self._thread.shutdown()

    def _index(self, ids: Sequence[int]) -> None:
        """Index the short items. What is long, or fails, is left to a job."""
        try:
            with self._record.read() as db:
                found = load_items(db, ids).values()
            self._indexer.embed([item.id for item in found if item.tokens <= _AT_ONCE_TOKENS])
            for _ in islice(self._entities.steps(), 2):
                pass
        except Exception as error:  # noqa: BLE001
            log.debug("Indexing is put off: %s", error)
