"""Keyword search by BM25, and its index, which is written in the record's own transactions.

The index holds terms and ids but no text, so removing an item needs the text it was added with.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

from sqlalchemy import Connection, Select, func, inspect, select

from ...config.errors import StorageError
from ...record.database import Record, get_property, set_property
from ...record.schema import items
from . import keywords_postgres, keywords_sqlite
from .terms import VERSION, indexed_line, indexed_terms, terms_of

IdAndText = tuple[int, str]

ALL_IDS = (0, 2**62)
SEARCHED_TEXTS = select(items.c.id, items.c.text).where(items.c.space.is_not(None))

_INDEXES = {"sqlite": keywords_sqlite, "postgresql": keywords_postgres}

log = logging.getLogger(__name__)

Scored = tuple[int, float]

# Scoring is what makes a query slow, so the commonest terms are left out past this many texts.
_MOST_SCORED = 2_500


def add(db: Connection, texts: Sequence[IdAndText]) -> None:
    if texts:
        _INDEXES[db.dialect.name].add(db, [(key, indexed_line(text)) for key, text in texts])


def remove(db: Connection, texts: Sequence[IdAndText]) -> None:
    if texts:
        _INDEXES[db.dialect.name].remove(db, [(key, indexed_line(text)) for key, text in texts])


def compact(db: Connection) -> None:
    _INDEXES[db.dialect.name].compact(db)


def count(db: Connection, term: str, most: int, between: tuple[int, int] = ALL_IDS) -> int:
    """How many texts hold the term. It stops counting at `most`."""
    return _INDEXES[db.dialect.name].count(db, term, between, most)


def holding(db: Connection, terms: Sequence[str]) -> Select:
    """Selects the ids of the texts that hold every term."""
    return _INDEXES[db.dialect.name].holding(terms)


def is_current(db: Connection) -> bool:
    return get_property(db, "keyword_terms") == VERSION and inspect(db).has_table("keywords")


def is_sound(db: Connection, expected: int) -> bool:
    """Whether it holds that many texts, and the newest can be found by its own terms."""
    if not is_current(db) or _INDEXES[db.dialect.name].size(db) != expected:
        return False
    key, text = db.execute(SEARCHED_TEXTS.order_by(items.c.id.desc()).limit(1)).first() or (0, "")
    return all(count(db, term, 1, (key, key)) for term in terms_of(text)[:20])


def rebuild(db: Connection) -> None:
    _INDEXES[db.dialect.name].create(db)
    for batch in db.execute(SEARCHED_TEXTS.execution_options(yield_per=2_000)).partitions():
        add(db, batch)
    set_property(db, "keyword_terms", VERSION)


class KeywordSearch(Protocol):
    """A keyword back end. All rank by the same BM25 formula over the same terms."""

    def search(self, terms: Sequence[str], between: tuple[int, int] = ALL_IDS) -> Iterator[Scored]:
        """Ids in the range whose items hold any of the terms, with their scores, best first."""
        ...


class IndexedSearch:
    def __init__(self, record: Record) -> None:
        self._record = record

    def search(self, terms: Sequence[str], between: tuple[int, int] = ALL_IDS) -> Iterator[Scored]:
        try:
            return self._search(terms, between)
        except StorageError as error:
            log.warning("Rebuilding the keyword index: %s", error)
            with self._record.write() as db:
                rebuild(db)
            return self._search(terms, between)

    def _search(self, terms: Sequence[str], between: tuple[int, int]) -> Iterator[Scored]:
        with self._record.read() as db:
            counts = {term: count(db, term, _MOST_SCORED + 1, between) for term in terms}
            present = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
            totals = accumulate(counts[term] for term in present)
            rarest = present[: sum(total <= _MOST_SCORED for total in totals)]
            # Where every term is common, only the texts that hold them all stand out.
            index, found = _INDEXES[db.dialect.name], []
            if present and not rarest:
                found = index.score_newest(db, present, between, _MOST_SCORED, every=True)
            if present and not found:
                found = index.score_newest(
                    db, rarest or present, between, _MOST_SCORED, every=False
                )
        return _best_first(found)


def _best_first(found: Iterable[Scored]) -> Iterator[Scored]:
    return iter(sorted(found, key=lambda pair: (-pair[1], -pair[0])))


class RankBm25Search:
    """Keyword search in memory, which starts over after each change to the record."""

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
            rows = db.execute(SEARCHED_TEXTS).all()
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
