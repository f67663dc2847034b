"""The keyword index on SQLite: an FTS5 table that holds terms and ids, but no text."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, column, inspect, select, table

_MATCHING = "FROM keywords WHERE keywords MATCH ? AND rowid BETWEEN ? AND ?"


def add(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    db.exec_driver_sql("INSERT INTO keywords(rowid, terms) VALUES (?, ?)", list(texts))


def remove(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    db.exec_driver_sql(
        "INSERT INTO keywords(keywords, rowid, terms) VALUES ('delete', ?, ?)", list(texts)
    )


def compact(db: Connection) -> None:
    """Merge the index's segments, since removed terms stay in its pages until then."""
    db.exec_driver_sql("INSERT INTO keywords(keywords) VALUES ('optimize')")


def size(db: Connection) -> int:
    return db.exec_driver_sql("SELECT count(*) FROM keywords_docsize").scalar_one()


def create(db: Connection) -> None:
    if inspect(db).has_table("keywords_data"):
        # FTS5 cannot even drop a table whose header record is damaged, so reset that first.
        db.exec_driver_sql("REPLACE INTO keywords_data VALUES (10, zeroblob(7))")
    db.exec_driver_sql("DROP TABLE IF EXISTS keywords")
    db.exec_driver_sql(
        "CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', tokenize=ascii)"
    )


def count(db: Connection, term: str, between: tuple[int, int], most: int) -> int:
    query = f"SELECT count(*) FROM (SELECT 1 {_MATCHING} LIMIT ?)"
    return db.exec_driver_sql(query, (_match([term], ""), *between, most)).scalar_one()


def holding(terms: Sequence[str]) -> Select:
    index = table("keywords", column("rowid"), column("keywords"))
    return select(index.c.rowid).where(index.c.keywords.op("MATCH")(_match(terms, " ")))


def score_newest(
    db: Connection, terms: Sequence[str], between: tuple[int, int], most: int, *, every: bool
) -> list[tuple[int, float]]:
    """The newest texts that hold any of the terms, or `every` one, with their scores."""
    query = f"SELECT rowid, -bm25(keywords) {_MATCHING} ORDER BY rowid DESC LIMIT ?"
    rows = db.exec_driver_sql(query, (_match(terms, " " if every else " OR "), *between, most))
    return [(item_id, score) for item_id, score in rows]


def _match(terms: Sequence[str], joint: str) -> str:
    # Terms hold only letters and digits; quoted, even OR and NEAR are plain words.
    return joint.join(f'"{term}"' for term in terms)
