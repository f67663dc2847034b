"""The record's own tables, and what every table declares about itself.

A table of any layer is made on `metadata`, with an `info` from here, and needs a migration in
`migrations/versions`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Row,
    Table,
    Text,
    TypeDecorator,
)

from ..config.errors import SettingsError

REVISION = "0019"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Instant(TypeDecorator[datetime]):
    """An aware time, stored as microseconds since 1970 so that every database orders it alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


@dataclass(frozen=True)
class Rights:
    """A column that lets the agent act unasked. Only a trusted export brings it."""

    title: str
    column: str
    otherwise: Mapping[str, Any]
    """What a row from any other export gets instead."""


@dataclass(frozen=True)
class TableInfo:
    """What becomes of a table's rows in an export and a backup."""

    fate: Literal["exported", "rebuilt", "transient", "in transit"]
    """All but the last are in backups. Rows in transit would be acted on twice."""
    kind: str | None = None
    """The kind of item of which its column `item_id` lists every one."""
    page: Callable[[Row], Sequence[object]] | None = None
    """Gives its items a page in an export, with this in the heading of each."""
    rights: Rights | None = None
    migrated: bool = True
    """False for the table of an installed feature, which is made when a record is opened."""
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Brings a row of an older export to today's columns."""


def exported(**more: Any) -> dict[str, TableInfo]:
    return {"declared": TableInfo("exported", **more)}


EXPORTED = exported()
REBUILT = {"declared": TableInfo("rebuilt")}
TRANSIENT = {"declared": TableInfo("transient")}
IN_TRANSIT = {"declared": TableInfo("in transit")}


def timer(days: int = 0) -> dict[str, timedelta]:
    """The `info` of a time that work waits on. Further ahead than this, a wrong clock set it."""
    return {"ahead": timedelta(days=days)}


def every_table() -> dict[Table, TableInfo]:
    """The tables of all that is imported. Those that others refer to come first."""
    return {table: info_of(table) for table in metadata.sorted_tables}


def table_of_kind(kind: str) -> Table | None:
    return next((t for t in metadata.tables.values() if info_of(t).kind == kind), None)


def info_of(table: Table) -> TableInfo:
    if "declared" not in table.info:
        raise SettingsError(f"The table {table.name} needs an `info`. See docs/architecture.md.")
    return table.info["declared"]


metadata = MetaData()

# A name that ends so holds the id of the last item that a channel has delivered.
CURSOR_SUFFIX = "_cursor"

properties = Table(
    "properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    info=EXPORTED,
)

threads = Table(
    "threads",
    metadata,
    Column("id", Integer, primary_key=True),
    # A deleted thread has no name; its row stays for the tombstones that point to it.
    Column("name", Text, unique=True),
    Column("audience", Text, nullable=False),
    Column("head_id", Integer),
    Column("forked_from_id", ForeignKey("threads.id")),
    Column("created", Instant, nullable=False),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

# Messages and all that is derived from them share one table, so that indexes, sources and
# erasure work the same way for every kind.
items = Table(
    "items",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("thread_id", ForeignKey("threads.id")),
    Column("parent_id", ForeignKey("items.id")),
    # A message's depth in the tree, from 1.
    Column("position", Integer),
    Column("role", Text),
    Column("speaker", Text),
    Column("origin", Text, nullable=False),
    Column("audience", Text, nullable=False),
    Column("time", Instant, nullable=False),
    Column("tokens", Integer, nullable=False),
    # Set on a branch that a retry replaced.
    Column("replaced", Boolean, nullable=False),
    # The vector space it is embedded in: '' until then, NULL if it is not to be searched.
    Column("space", Text),
    Column("external_id", Text),
    # Keyed hashes of where an imported message came from, and of what it says.
    Column("import_key", LargeBinary),
    Column("fingerprint", LargeBinary),
    Column("detail", JSON(none_as_null=True)),
    # NULL makes the row a tombstone.
    Column("text", Text),
    # Whether a model wrote it with untrusted text in view. NULL if that is not known.
    Column("tainted", Boolean),
    Index("items_by_position", "thread_id", "position"),
    Index("items_by_time", "time"),
    Index("items_by_space", "space"),
    Index("items_by_import_key", "import_key", unique=True),
    Index("items_by_fingerprint", "fingerprint"),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

# `derived`: the item was made from the source. `recalled`: the source was in a reply's prompt.
sources = Table(
    "sources",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("source_id", ForeignKey("items.id"), primary_key=True),
    Column("derived", Boolean, nullable=False),
    # For a fact, the stretch of the source's text that states it, if that is known.
    Column("start", Integer),
    Column("stop", Integer),
    Index("sources_by_source", "source_id"),
    sqlite_with_rowid=False,
    info=EXPORTED,
)

# One run of the observer or reflector: it covers a branch from `after` to the message `through_id`.
log_parts = Table(
    "log_parts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("after", Integer, nullable=False),
    Column("through_id", ForeignKey("items.id"), nullable=False),
    Column("generation", Integer, nullable=False),
    Column("tokens", Integer, nullable=False),
    Index("log_parts_by_start", "after"),
    Index("log_parts_by_end", "through_id"),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

observations = Table(
    "observations",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("part_id", ForeignKey("log_parts.id"), nullable=False),
    Column("priority", Text, nullable=False),
    Column("refers_to", Text),
    Index("observations_by_part", "part_id"),
    info=EXPORTED,
)

# A fact holds from its item's time until `valid_to`; `known` is when it was learned.
facts = Table(
    "facts",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("valid_to", Instant),
    Column("closed_by", ForeignKey("items.id")),
    Column("known", Instant, nullable=False),
    Column("wording", LargeBinary, nullable=False),
    # Set by the owner on a fact that the web reader may know.
    Column("shareable", Boolean),
    Index("facts_by_wording", "wording"),
    Index("facts_by_successor", "closed_by"),
    info=EXPORTED,
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("time", Instant, nullable=False, info=timer()),
    info=EXPORTED,
)

revisions = Table(
    "revisions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("action", Text, nullable=False),
    Column("fact_id", ForeignKey("items.id"), nullable=False),
    Column("other_id", ForeignKey("items.id")),
    Column("undone", Boolean, nullable=False),
    Index("revisions_by_run", "run_id"),
    Index("revisions_by_fact", "fact_id"),
    Index("revisions_by_other", "other_id"),
    info=EXPORTED,
)

traces = Table(
    "traces",
    metadata,
    Column("message_id", ForeignKey("items.id"), primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("requests", JSON, nullable=False),
    Index("traces_by_thread", "thread_id", "message_id"),
    info=EXPORTED,
)

usage = Table(
    "usage",
    metadata,
    Column("day", Text, primary_key=True),
    Column("purpose", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("calls", Integer, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Float),
    info=EXPORTED,
)

jobs = Table(
    "jobs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("due", Float, nullable=False, info=timer(days=2)),
    # Counts requests for the job, so that one made while it runs makes it run again.
    Column("requests", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("parked", Boolean, nullable=False),
    Column("error", Text),
    Column("waits_for", Text),
    info=TRANSIENT,
)

# What counts against the daily budget. Forked agents add theirs to the first agent's record.
spending = Table(
    "spending",
    metadata,
    Column("day", Text, primary_key=True),
    Column("share", Text, primary_key=True),
    Column("tokens", BigInteger, nullable=False),
    Column("dollars", Float, nullable=False),
    Column("images", Integer, nullable=False),
    info=TRANSIENT,
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Float, nullable=False),
    info=IN_TRANSIT,
)

# A message from its arrival until its turn begins. It then joins the thread as `message_id`.
submissions = Table(
    "submissions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("key", LargeBinary),
    Column("received", Instant, nullable=False),
    # Until then, it is left to the process that received it.
    Column("reserved_until", Float, nullable=False, info=timer()),
    Column("body", JSON(none_as_null=True)),
    Column("message_id", Integer),
    Index("submissions_by_message", "message_id"),
    sqlite_autoincrement=True,
    info=TRANSIENT,
)

submission_files = Table(
    "submission_files",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    info=TRANSIENT,
)

# The messages from `first_id` to `head_id`, which a retry or an edit took out of a thread.
old_branches = Table(
    "old_branches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("first_id", ForeignKey("items.id"), nullable=False),
    Column("head_id", ForeignKey("items.id"), nullable=False),
    Column("time", Instant, nullable=False),
    # The retry that is to take its place, until that has a reply.
    Column("run_id", Integer),
    Index("old_branches_by_thread", "thread_id"),
    Index("old_branches_by_run", "run_id"),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

# What it takes to put an item of an old branch back.
set_aside_items = Table(
    "set_aside_items",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("state", JSON, nullable=False),
    # The entities that extraction named in it. Any erasure drops them.
    Column("names", JSON(none_as_null=True)),
    info=EXPORTED,
)

# What a chat client has sent, as a keyed hash, and the message that it became.
client_marks = Table(
    "client_marks",
    metadata,
    Column("mark", LargeBinary, primary_key=True),
    Column("message_id", ForeignKey("items.id"), nullable=False),
    info=EXPORTED,
)

# Every version of each value in the key-value store.
stored_values = Table(
    "stored_values",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    # A hash for each label of the namespace, then one for the key.
    Column("path", Text, nullable=False),
    Column("created", Instant, nullable=False),
    Index("stored_values_by_path", "path"),
    info=EXPORTED,
)
