"""Checks a home's stored data, and changes none of it."""

from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import ColumnElement, Connection, func, select

from ..config.errors import StorageError
from ..config.health import Check
from ..config.paths import Home
from ..config.sections import Neo4jSettings
from ..config.wording import counted
from ..record.database import Record, has_record, open_record, place_of
from ..record.jobs import JobQueue
from ..record.schema import items
from .entities.neo4j_graph import Neo4jConnection, Neo4jProjection
from .index import keywords, vectors
from .index.chroma import chroma_identity, chroma_is_open, intact_seal
from .index.chroma_server import ChromaDown, ServedIndex, semantic_index
from .status import is_memory_work

_REINDEX = "Run `everthread reindex`."


def check_storage(home: Home, space: str) -> Iterator[Check]:
    if not has_record(home):
        yield Check("record", "ok", f"nothing is stored in {home.root} yet")
        return
    try:
        with closing(open_record(home, read_only=True)) as record:
            record.verify()
            with record.read() as db:
                messages = _count(db, items.c.kind == "message", items.c.space.is_not(None))
                yield Check("record", "ok", counted(messages, "message"))
                yield _check_vectors(db, space)
                last_change = vectors.last_change(db)
            yield _check_keywords(record)
            with closing(semantic_index(record, home, space)) as index:
                if isinstance(index, ServedIndex):
                    yield _check_served(index)
                else:
                    yield _check_chroma(home, chroma_identity(record, space), last_change)
            yield _check_jobs(record)
    except StorageError as error:
        yield Check("record", "fault", str(error))


def _count(db: Connection, *conditions: ColumnElement[bool]) -> int:
    return db.execute(select(func.count()).select_from(items).where(*conditions)).scalar_one()


def _check_keywords(record: Record) -> Check:
    try:
        with record.read() as db:
            expected = _count(db, items.c.space.is_not(None))
            if keywords.is_sound(db, expected):
                return Check("keywords", "ok", f"{counted(expected, 'text')} indexed")
    except StorageError:
        return Check("keywords", "fault", f"the index is damaged. {_REINDEX}")
    return Check("keywords", "fault", f"the index does not match the record. {_REINDEX}")


def _check_vectors(db: Connection, space: str) -> Check:
    if lost := _count(db, vectors.LOST):
        return Check("vectors", "fault", f"{lost:,} texts have lost theirs. {_REINDEX}")
    if waiting := len(vectors.unembedded(db, space)):
        return Check("vectors", "note", f"{waiting:,} texts wait for theirs. {_REINDEX}")
    return Check("vectors", "ok", "every text has one")


def _check_chroma(home: Home, identity: str, last_change: int) -> Check:
    seal = intact_seal(home.chroma, identity)
    if seal and seal.sequence <= last_change:
        behind = last_change - seal.sequence
        more = f", {behind:,} more to follow" if behind else ""
        return Check("chroma", "ok", counted(seal.count, "vector") + more)
    if chroma_is_open(home.chroma):
        return Check("chroma", "ok", "being written by a running Everthread")
    if not home.chroma.exists():
        return Check("chroma", "note" if last_change else "ok", "not built yet; recall builds it")
    return Check("chroma", "fault", f"its files are damaged or out of date. {_REINDEX}")


def _check_served(index: ServedIndex) -> Check:
    try:
        index.reach()
    except ChromaDown as error:
        return Check("chroma", "fault", f"{error}. Recall works without it, more slowly.")
    return Check("chroma", "ok", "the server answers")


def _check_jobs(record: Record) -> Check:
    jobs = JobQueue(record).all()
    for job in jobs:
        if job.error and not is_memory_work(job):  # The check of memory tells of those.
            status = "fault" if job.keeps_failing else "note"
            return Check(
                "jobs", status, f"{job.key}: {job.error.rstrip('.')}. See `everthread jobs`."
            )
    return Check("jobs", "ok", f"{len(jobs)} waiting")


def check_entities(home: Home, settings: Neo4jSettings) -> Check:
    if not settings.uri:
        return Check("entities", "ok", "kept in the record")
    try:
        backlog = _neo4j_backlog(home, settings)
    except StorageError as error:
        return Check("entities", "fault", str(error))
    if backlog == 0:
        return Check("entities", "ok", f"Neo4j at {settings.uri} is up to date")
    lacks = "this home's graph" if backlog is None else f"{backlog:,} changes"
    return Check("entities", "note", f"Neo4j lacks {lacks}; a running Everthread catches it up")


def _neo4j_backlog(home: Home, settings: Neo4jSettings) -> int | None:
    if not has_record(home):
        with closing(Neo4jConnection(settings)) as connection:
            return connection.run("RETURN 0")[0][0]
    with (
        closing(Record(place_of(home), read_only=True)) as record,
        closing(Neo4jProjection(record, home, settings)) as projection,
    ):
        return projection.backlog()
