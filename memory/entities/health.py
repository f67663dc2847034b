"""Checks the entity graph for `doctor`, and changes nothing."""

from contextlib import closing

from ...config.errors import StorageError
from ...config.graph import Neo4jSettings
from ...config.paths import Home
from ...record.database import Record, has_record, place_of
from ..health import Check
from .bolt import Bolt
from .projection import Projection


def check(home: Home, settings: Neo4jSettings) -> Check:
    if not settings.uri:
        return Check("entities", "ok", "kept in the record")
    try:
        backlog = _backlog(home, settings)
    except StorageError as error:
        return Check("entities", "fault", str(error))
    if backlog == 0:
        return Check("entities", "ok", f"Neo4j at {settings.uri} is up to date")
    lacks = "this home's graph" if backlog is None else f"{backlog:,} changes"
    return Check("entities", "note", f"Neo4j lacks {lacks}; a running Everthread catches it up")


def _backlog(home: Home, settings: Neo4jSettings) -> int | None:
    if not has_record(home):
        with closing(Bolt(settings)) as bolt:
            return bolt.run("RETURN 0")[0][0]
    with (
        closing(Record(place_of(home), read_only=True)) as record,
        closing(Projection(record, home, settings)) as projection,
    ):
        return projection.backlog()
