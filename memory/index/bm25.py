"""Keyword search back ends. Both rank by the same BM25 formula over the same terms."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

from sqlalchemy import func, select

from ...config.errors import StorageError
from ...record.database import Record, get_property
from ...record.schema import items
from . import keywords
from .keywords import ALL_IDS
from .terms import indexed_terms

log = logging.getLogger(__name__)

Scored = tuple[int, float]

# Scoring is what makes a query slow, so the commonest terms are left out past this many texts.
_MOST_SCORED = 2_500


class KeywordSearch(Protocol):
    def search(self, terms: Sequence[str], between: tuple[int, int] = ALL_IDS) -> Iterator[Scored]:
        """Ids in the range whose items hold any of the terms, with their scores, best first."""
        ...


class IndexedSearch:
    """Through the record's own index."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def search(self, terms: Sequence[str], between: tuple[int, int] = ALL_IDS) -> Iterator[Scored]:
        try:
            return self._search(terms, between)
        except StorageError as error:
            log.warning("Rebuilding the keyword index: %s", error)
            with self._record.write() as db:
                keywords.rebuild(db)
            return self._search(terms, between)

    def _search(self, terms: Sequence[str], between: tuple[int, int]) -> Iterator[Scored]:
        with self._record.read() as db:
            counts = {term: keywords.count(db, term, _MOST_SCORED + 1, between) for term in terms}
            held = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
            totals = accumulate(counts[term] for term in held)
            rarest = held[: sum(total <= _MOST_SCORED for total in totals)]
            # Where every term is common, only the texts that hold them all stand out.
            for some, every in [(rarest, False)] if rarest else [(held, True), (held, False)]:
                if some and (
                    found := keywords.score_newest(db, some, between, _MOST_SCORED, every=every)
                ):
                    return _best_first(found)
        return iter(())


def _best_first(found: Iterable[Scored]) -> Iterator[Scored]:
    return iter(sorted(found, key=lambda pair: (-pair[1], -pair[0])))


class RankBm25Search:
    """Holds every text's terms in memory, and starts over after each change to the record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._lock = threading.Lock()
        self._state: object = None
        self._ids: list[int] = []
        self._index: Any = None

    def search(self, terms: Sequence[str], between: tuple[int, int] = ALL_IDS) -> Iterator[Scored]:
        with self._lock:
            self._refresh()
            scores = self._index.get_scores(terms).tolist() if self._index else []
            found = [pair for pair in zip(self._ids, scores, strict=False) if pair[1] > 0]
        return _best_first(pair for pair in found if between[0] <= pair[0] <= between[1])

    def _refresh(self) -> None:
        from rank_bm25 import BM25Okapi

        with self._record.read() as db:
            state = (db.scalar(select(func.max(items.c.id))), get_property(db, "items_revision"))
            if state == self._state:
                return
            rows = db.execute(keywords.SEARCHED_TEXTS).all()
        corpus = [indexed_terms(text) for _, text in rows]
        self._state, self._ids, self._index = state, [item_id for item_id, _ in rows], None
        if any(corpus):
            # FTS5's constants, and its floor for terms that are in more than half the texts.
            self._index = BM25Okapi(corpus, k1=1.2, b=0.75, epsilon=0)
            self._index.idf = {term: idf or 1e-6 for term, idf in self._index.idf.items()}


KEYWORD_BACKENDS: dict[str, Callable[[Record], KeywordSearch]] = {
    "fts5": IndexedSearch,
    "rank-bm25": RankBm25Search,
}
