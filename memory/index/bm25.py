"""Keyword search back ends. Both rank by the same BM25 formula over the same terms."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from sqlalchemy import func, select

from ...config.errors import StorageError
from ..record.database import Record, get_property
from ..record.schema import items
from . import keywords
from .terms import terms_of

log = logging.getLogger(__name__)

Scored = tuple[int, float]

# A term in more texts than this says little, and scoring it is what makes a query slow.
_COMMON_TERM_TEXTS = 2_500


class KeywordSearch(Protocol):
    def search(self, terms: Sequence[str]) -> Iterator[Scored]:
        """Ids of the items that hold any of the terms, with their scores, best first."""
        ...


class Fts5Search:
    def __init__(self, record: Record) -> None:
        self._record = record

    def search(self, terms: Sequence[str]) -> Iterator[Scored]:
        try:
            return self._search(terms)
        except StorageError as error:
            log.warning("Rebuilding the keyword index: %s", error)
            with self._record.write() as db:
                keywords.rebuild(db)
            return self._search(terms)

    def _search(self, terms: Sequence[str]) -> Iterator[Scored]:
        if not terms:
            return iter(())
        # Terms hold only letters and digits; quoted, even OR and NEAR are plain words.
        phrases = [f'"{term}"' for term in terms]
        count = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
        with self._record.read() as db:
            texts_with = {
                phrase: db.exec_driver_sql(count, (phrase, _COMMON_TERM_TEXTS)).scalar_one()
                for phrase in phrases
            }
            telling = [phrase for phrase in phrases if 0 < texts_with[phrase] < _COMMON_TERM_TEXTS]
            rows = db.exec_driver_sql(
                "SELECT rowid, -bm25(keywords) AS score FROM keywords WHERE keywords MATCH ?"
                " ORDER BY score DESC, rowid DESC",
                (" OR ".join(telling or phrases),),
            )
            return iter(rows.all())


class RankBm25Search:
    """Holds every text's terms in memory, and starts over after each change to the record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._lock = threading.Lock()
        self._state: object = None
        self._ids: list[int] = []
        self._index: Any = None

    def search(self, terms: Sequence[str]) -> Iterator[Scored]:
        with self._lock:
            self._refresh()
            scores = self._index.get_scores(terms).tolist() if self._index else []
            found = [pair for pair in zip(self._ids, scores, strict=False) if pair[1] > 0]
        return iter(sorted(found, key=lambda pair: (-pair[1], -pair[0])))

    def _refresh(self) -> None:
        from rank_bm25 import BM25Okapi

        with self._record.read() as db:
            state = (db.scalar(select(func.max(items.c.id))), get_property(db, "items_revision"))
            if state == self._state:
                return
            rows = db.execute(keywords.SEARCHED_TEXTS).all()
        corpus = [terms_of(text) for _, text in rows]
        self._state, self._ids, self._index = state, [item_id for item_id, _ in rows], None
        if any(corpus):
            # FTS5's constants, and its floor for terms that are in more than half the texts.
            self._index = BM25Okapi(corpus, k1=1.2, b=0.75, epsilon=0)
            self._index.idf = {term: idf or 1e-6 for term, idf in self._index.idf.items()}


KEYWORD_BACKENDS: dict[str, Callable[[Record], KeywordSearch]] = {
    "fts5": Fts5Search,
    "rank-bm25": RankBm25Search,
}
