"""The stages of recall. `run` calls them in order; the recall graph calls them as nodes."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, tzinfo

from ...config.errors import ModelError, one_line
from ...config.paths import Home
from ...config.plugins import resolve
from ...config.sections import RecallSettings
from ...models.encoders import Embedder, Reranker
from ...record.database import Record
from ..index.indexer import Indexer
from ..index.keywords import KEYWORD_BACKENDS
from . import arms, cues, hits, twins
from .arms import Arm, Indexes
from .candidates import Candidate, Rankings, fuse
from .discretion import Discretion
from .hits import Hit
from .needs import Classifiers
from .passages import Excerpter
from .query import Planner, Query
from .ranking import Ranker
from .scope import Scope
from .updating import with_updates

log = logging.getLogger(__name__)

ARMS: dict[str, Arm] = {
    "semantic": arms.semantic,
    "keyword": arms.keyword,
    "temporal": arms.temporal,
}

_DEPTH = 50
_WIDE_DEPTH = 100
# How much further an arm looks when near twins have filled its ranking.
_PAST_TWINS = 10
_MAY_BE_SHAPED, _LIKELY, _SURELY = 0.2, 0.5, 0.85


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
        self.discretion = Discretion(record, self.embedder)
        self.indexer = Indexer(record, home, self.embedder)
        self._indexes = Indexes(record, self.embedder, self.indexer.semantic, keywords(record))
        self._zone = zone
        reranker = Reranker(settings.reranker, settings.device)
        self.classifiers = Classifiers(self.embedder)
        self.ranker = Ranker(self._indexes, self.classifiers, zone, reranker, settings.pairs)
        self._planner = Planner(record)
        self._pool = ThreadPoolExecutor(thread_name_prefix="everthread-recall")
        self._warm = False
        self.unindexed: list[Callable[[Query], list[Candidate]]] = []
        """Features' searches of texts that are in no index. What they find comes first."""

    def run(
        self,
        text: str,
        now: datetime,
        scope: Scope,
        budget: int,
        limit: int | None,
        *,
        insist: bool = False,
    ) -> list[Hit]:
        """The hits, best first.

        `insist` is for a model's own search: it gets the nearest matches even where memory seems
        to hold no answer, in the order in which it should read them.
        """
        query = replace(self.plan(text, now, scope, limit), insists=insist)
        rankings = self.search_arms(query)
        ranked = self.ranker.rank(query, rankings, self.fuse(query, rankings), limit)
        found = self.fit(query, ranked, budget, limit)
        return hits.in_reading_order(query, found) if insist else found

    def plan(self, text: str, now: datetime, scope: Scope, limit: int | None = None) -> Query:
        if limit is None and cues.is_pleasantry(text):
            text = ""
        depth = max(_DEPTH, 2 * (limit or 0))
        query = self._planner.plan(text, now.astimezone(self._zone), scope, depth)
        query = replace(query, limit=limit)
        if query.text and self._anything_to_find(query):
            with suppress(ModelError):  # The semantic arm reports it.
                query = self._with_need(query)
        return query

    def _with_need(self, query: Query) -> Query:
        need = self.classifiers.need_of(query.subject)
        query = replace(query, need=need)
        # "I" with no "you" speaks against it, so then the classifier must be surer.
        if need.reply > (_SURELY if query.role else _LIKELY) and not query.speakers:
            query = replace(query, role="assistant")
        if need.shaped > _MAY_BE_SHAPED and not (query.speakers or query.scope.kind):
            query = replace(query, wish_vectors=self.classifiers.towards_wishes(query.subject))
        if query.limit is None and (need.is_wide or need.is_advice):
            query = replace(query, depth=_WIDE_DEPTH)
        return query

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
            return self._past_twins(name, query)
        except Exception as error:  # noqa: BLE001
            log.warning("Recall goes on without the %s arm: %s", name, one_line(error))
            if failures is not None:
                failures[name] = one_line(error)
            return []

    def _past_twins(self, name: str, query: Query) -> list[int]:
        found = [int(item_id) for item_id in self.arms[name](self._indexes, query)]
        if name not in ("semantic", "keyword") or len(found) < query.depth or query.limit:
            return found
        with self._indexes.record.read() as db:
            if len(twins.thin_out(db, query, found)) > query.depth * 2 // 3:
                return found
        deeper = self.arms[name](self._indexes, replace(query, depth=query.depth * _PAST_TWINS))
        with self._indexes.record.read() as db:
            return twins.thin_out(db, query, deeper)[: query.depth]

    def fuse(self, query: Query, rankings: Rankings) -> list[int]:
        return fuse(rankings, query.depth)

    def fit(
        self, query: Query, ranked: list[Candidate], budget: int, limit: int | None
    ) -> list[Hit]:
        ranked = [*(each for search in self.unindexed for each in search(query)), *ranked]
        with self._indexes.record.read() as db:
            excerpter = Excerpter(db, query, self.classifiers.sentences)
            found = hits.fit(excerpter, ranked, self._zone, budget, limit)
        if limit is None:
            found = self.discretion.filter(query, found)
        record = self._indexes.record
        return with_updates(
            record, self.discretion, replace(query, limit=limit), found, self._zone, budget
        )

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
