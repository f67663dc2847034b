"""The stages of recall. `run` calls them in order; the recall graph calls them as nodes."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, tzinfo

from ...config.errors import ModelError, one_line
from ...config.paths import Home
from ...config.plugins import resolve
from ...config.sections import RecallSettings
from ...models.encoders import Embedder, Reranker
from ...record.database import Record
from ..index.indexer import Indexer
from ..index.keywords import KEYWORD_BACKENDS
from . import arms, cues, hits
from .arms import Arm, Indexes
from .candidates import Candidate, Rankings, fuse
from .hits import Hit
from .query import Planner, Query
from .ranking import Ranker
from .scope import Scope

log = logging.getLogger(__name__)

ARMS: dict[str, Arm] = {
    "semantic": arms.semantic,
    "keyword": arms.keyword,
    "temporal": arms.temporal,
}

_DEPTH = 50


class Search:
    """Runs recall over one record. `more_arms` are those that other parts of memory bring."""

    def __init__(
        self,
        record: Record,
        home: Home,
        settings: RecallSettings,
        zone: tzinfo,
        more_arms: Mapping[str, Arm],
    ) -> None:
        keywords = resolve(settings.keyword_backend, "keyword_backends", KEYWORD_BACKENDS)
        self.arms = {name: resolve(name, "arms", {**ARMS, **more_arms}) for name in settings.arms}
        self.embedder = Embedder.of(settings)
        self.indexer = Indexer(record, home, self.embedder)
        self._indexes = Indexes(record, self.embedder, self.indexer.semantic, keywords(record))
        self._zone = zone
        reranker = Reranker(settings.reranker, settings.device)
        self.ranker = Ranker(self._indexes, zone, reranker, settings.pairs)
        self._planner = Planner(record)
        self._pool = ThreadPoolExecutor(thread_name_prefix="everthread-recall")
        self._warm = False

    def run(
        self, text: str, now: datetime, scope: Scope, budget: int, limit: int | None
    ) -> list[Hit]:
        query = self.plan(text, now, scope, limit)
        rankings = self.search_arms(query)
        ranked = self.ranker.rank(query, rankings, self.fuse(query, rankings), limit)
        return self.fit(query, ranked, budget, limit)

    def plan(self, text: str, now: datetime, scope: Scope, limit: int | None = None) -> Query:
        if limit is None and cues.is_pleasantry(text):
            text = ""
        depth = max(_DEPTH, 2 * (limit or 0))
        return self._planner.plan(text, now.astimezone(self._zone), scope, depth)

    def search_arms(self, query: Query) -> Rankings:
        searches = {name: self._pool.submit(self.search_arm, name, query) for name in self.arms}
        return {name: search.result() for name, search in searches.items()}

    def search_arm(
        self, name: str, query: Query, failures: dict[str, str] | None = None
    ) -> list[int]:
        """The arm's ranking. One that fails finds nothing, and says why in `failures`."""
        if not query.text or not self._anything_to_find(query):
            return []
        if not self._warm:  # The reranker loads while the arms are still searching.
            self._warm = True
            self._pool.submit(self._load_reranker)
        try:
            return [int(item_id) for item_id in self.arms[name](self._indexes, query)]
        except Exception as error:  # noqa: BLE001
            log.warning("Recall goes on without the %s arm: %s", name, one_line(error))
            if failures is not None:
                failures[name] = one_line(error)
            return []

    def fuse(self, query: Query, rankings: Rankings) -> list[int]:
        return fuse(rankings, query.depth)

    def fit(
        self, query: Query, ranked: list[Candidate], budget: int, limit: int | None
    ) -> list[Hit]:
        with self._indexes.record.read() as db:
            return hits.fit(db, query, ranked, self._zone, budget, limit)

    def close(self) -> None:
        self._pool.shutdown()
        self.indexer.semantic.close()

    def _load_reranker(self) -> None:
        with suppress(ModelError):  # Reported when the reranker is used.
            if self.ranker.pairs:
                self.ranker.reranker.load()

    def _anything_to_find(self, query: Query) -> bool:
        """False while the prompt holds all there is, so that a new owner waits for no model."""
        if self._warm:
            return True
        with self._indexes.record.read() as db:
            return query.compiled_scope.permits_any(db)
