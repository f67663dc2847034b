"""The incremental BM25 index, which is written in the record's own transactions.

It holds terms and ids but no text, so removing an item needs the text it was added with.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, inspect, select

from ...record.database import get_property, set_property
from ...record.schema import items
from . import fts5, postings
from .terms import VERSION, indexed_line, terms_of

IdAndText = tuple[int, str]

ALL_IDS = (0, 2**62)
SEARCHED_TEXTS = select(items.c.id, items.c.text).where(items.c.space.is_not(None))

_INDEXES = {"sqlite": fts5, "postgresql": postings}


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


def score_newest(
    db: Connection, terms: Sequence[str], between: tuple[int, int], most: int, *, every: bool
) -> list[tuple[int, float]]:
    """The newest texts that hold any of the terms, or `every` one, with their scores."""
    return _INDEXES[db.dialect.name].score_newest(db, terms, between, most, every=every)


def is_current(db: Connection) -> bool:
    return get_property(db, "keyword_terms") == VERSION and inspect(db).has_table("keywords")


def size(db: Connection) -> int:
    return _INDEXES[db.dialect.name].size(db)


def is_readable(db: Connection) -> bool:
    """Whether the newest text can be found by its own terms."""
    key, text = db.execute(SEARCHED_TEXTS.order_by(items.c.id.desc()).limit(1)).first() or (0, "")
    return all(count(db, term, 1, (key, key)) for term in terms_of(text)[:20])


def rebuild(db: Connection) -> None:
    _INDEXES[db.dialect.name].create(db)
    for batch in db.execute(SEARCHED_TEXTS.execution_options(yield_per=2_000)).partitions():
        add(db, batch)
    set_property(db, "keyword_terms", VERSION)
