"""The incremental BM25 index: an FTS5 table that is written in the record's own transactions.

It holds terms and ids but no text, so removing an item needs the text it was added with.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, inspect, select

from ..record.database import get_property, set_property
from ..record.schema import items
from .terms import VERSION, indexed_line, terms_of

IdAndText = tuple[int, str]

SEARCHED_TEXTS = select(items.c.id, items.c.text).where(items.c.space.is_not(None))


def add(db: Connection, texts: Sequence[IdAndText]) -> None:
    _write(db, "INSERT INTO keywords(rowid, terms) VALUES (?, ?)", texts)


def remove(db: Connection, texts: Sequence[IdAndText]) -> None:
    _write(db, "INSERT INTO keywords(keywords, rowid, terms) VALUES ('delete', ?, ?)", texts)


def compact(db: Connection) -> None:
    """Removed terms stay in the index's pages until its segments are merged."""
    db.exec_driver_sql("INSERT INTO keywords(keywords) VALUES ('optimize')")


def is_current(db: Connection) -> bool:
    return get_property(db, "keyword_terms") == VERSION and inspect(db).has_table("keywords")


def size(db: Connection) -> int:
    return db.exec_driver_sql("SELECT count(*) FROM keywords_docsize").scalar_one()


def is_readable(db: Connection) -> bool:
    """Whether the newest text can be found by its own terms."""
    item_id, text = db.execute(SEARCHED_TEXTS.order_by(items.c.id.desc()).limit(1)).first() or (
        0,
        "",
    )
    find = "SELECT 1 FROM keywords WHERE keywords MATCH ? AND rowid = ?"
    return all(db.exec_driver_sql(find, (f'"{t}"', item_id)).first() for t in terms_of(text)[:20])


def rebuild(db: Connection) -> None:
    if inspect(db).has_table("keywords_data"):
        # FTS5 cannot even drop a table whose header record is damaged, so reset that first.
        db.exec_driver_sql("REPLACE INTO keywords_data VALUES (10, zeroblob(7))")
    db.exec_driver_sql("DROP TABLE IF EXISTS keywords")
    db.exec_driver_sql(
        "CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', tokenize=ascii)"
    )
    for batch in db.execute(SEARCHED_TEXTS).partitions(2_000):
        add(db, batch)
    set_property(db, "keyword_terms", VERSION)


def _write(db: Connection, statement: str, texts: Sequence[IdAndText]) -> None:
    if texts:
        db.exec_driver_sql(statement, [(key, indexed_line(text)) for key, text in texts])
