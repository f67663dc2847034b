"""The keyword index on PostgreSQL: each text's terms in an array, under a GIN index.

Its own text search would stem again and rank in another way, so BM25 is worked out here, over the
same terms and by the same formula as in FTS5.
"""

import math
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import ARRAY, Connection, Select, Text, cast, column, select, table

_K1, _B = 1.2, 0.75
_TERM_CHARS = 200
# With a LIMIT, the planner would walk the ids and test each row, however rare the term.
_BY_TERMS = "SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off"
_MATCHING = "FROM keywords WHERE terms {} %(terms)s::text[] AND id BETWEEN %(low)s AND %(high)s"


def add(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    rows = []
    for key, line in texts:
        terms = line.split()
        counts = Counter(_cut(terms))
        rows.append((key, list(counts), list(counts.values()), len(terms)))
    db.exec_driver_sql("INSERT INTO keywords VALUES (%s, %s::text[], %s::int[], %s)", rows)
    _resize(db, len(rows), sum(row[3] for row in rows))


def remove(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    delete = "DELETE FROM keywords WHERE id = ANY(%s) RETURNING length"
    lengths = db.exec_driver_sql(delete, ([key for key, _ in texts],)).scalars().all()
    _resize(db, -len(lengths), -sum(lengths))


def compact(db: Connection) -> None:
    """Nothing to do: scrubbing the record rewrites this table too."""


def size(db: Connection) -> int:
    return db.exec_driver_sql("SELECT count(*) FROM keywords").scalar_one()


def create(db: Connection) -> None:
    db.exec_driver_sql(
        "DROP TABLE IF EXISTS keywords, keywords_size;"
        "CREATE TABLE keywords (id int PRIMARY KEY, terms text[], counts int[], length int);"
        "CREATE INDEX keywords_by_term ON keywords USING gin (terms) WITH (fastupdate = off);"
        "CREATE TABLE keywords_size AS SELECT 0::bigint AS texts, 0::bigint AS length"
    )


def count(db: Connection, term: str, between: tuple[int, int], most: int) -> int:
    db.exec_driver_sql(_BY_TERMS)
    query = f"SELECT count(*) FROM (SELECT 1 {_MATCHING.format('&&')} LIMIT {most}) AS found"
    return db.exec_driver_sql(query, _parameters([term], between)).scalar_one()


def holding(terms: Sequence[str]) -> Select:
    index = table("keywords", column("id"), column("terms"))
    return select(index.c.id).where(index.c.terms.op("@>")(cast(_cut(terms), ARRAY(Text))))


def score_newest(
    db: Connection, terms: Sequence[str], between: tuple[int, int], most: int, *, every: bool
) -> list[tuple[int, float]]:
    """The newest texts that hold any of the terms, or `every` one, with their scores."""
    texts, length = db.exec_driver_sql("SELECT texts, length FROM keywords_size").one()
    held = (count(db, term, (0, 2**62), most * 10) for term in terms)
    weights = [max(math.log((texts - n + 0.5) / (n + 0.5)), 1e-6) for n in held]
    query = (
        "SELECT id, length, ARRAY(SELECT coalesce(counts[array_position(terms, term)], 0) "
        "FROM unnest(%(terms)s::text[]) AS term) FROM (SELECT * "
        f"{_MATCHING.format('@>' if every else '&&')} ORDER BY id DESC LIMIT {most}) AS found"
    )
    scored = []
    for key, own_length, counts in db.exec_driver_sql(query, _parameters(terms, between)):
        damping = _K1 * (1 - _B + _B * own_length * texts / length)
        gains = (w * n * (_K1 + 1) / (n + damping) for w, n in zip(weights, counts, strict=True))
        scored.append((key, sum(gains)))
    return scored


def _parameters(terms: Sequence[str], between: tuple[int, int]) -> dict[str, object]:
    return {"terms": _cut(terms), "low": between[0], "high": between[1]}


def _cut(terms: Sequence[str]) -> list[str]:
    """The terms, cut to the size limit of an index entry."""
    return [term[:_TERM_CHARS] for term in terms]


def _resize(db: Connection, texts: int, length: int) -> None:
    update = "UPDATE keywords_size SET texts = texts + %s, length = length + %s"
    db.exec_driver_sql(update, (texts, length))
