"""The entity graph's tables in the record, and its log of changes."""

import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    select,
)

from ...record.schema import EXPORTED, REBUILT, Instant, metadata

IDS = bindparam("ids", expanding=True)

# A row is one way in which something was named, and lasts as long as an item names it so.
# An entity is all the rows with one `entity_id`, which is the lowest of their ids.
labels = Table(
    "entity_labels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("qualifier", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("alias_of", Integer),
    # The vector space it is embedded in: '' until then, NULL if its meaning is not compared.
    Column("space", Text),
    Column("vector", LargeBinary),
    Index("entity_labels_by_entity", "entity_id"),
    Index("entity_labels_by_name", "name"),
    Index("entity_labels_by_space", "space"),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

# Labels that may name the same thing share a key, so that only those are compared.
label_keys = Table(
    "entity_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("label_id", ForeignKey("entity_labels.id"), primary_key=True),
    Index("entity_keys_by_label", "label_id"),
    sqlite_with_rowid=False,
    info=REBUILT,
)

# The item's time and audience are repeated here, so that a hub's newest items are an index range.
mentions = Table(
    "entity_mentions",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("label_id", ForeignKey("entity_labels.id"), primary_key=True),
    Column("time", Instant, nullable=False),
    Column("audience", Text, nullable=False),
    Index("entity_mentions_by_label", "label_id", "time", "item_id", "audience"),
    sqlite_with_rowid=False,
    info=EXPORTED,
)

# What was decided about two labels. `same` is NULL for a close call.
pairs = Table(
    "entity_pairs",
    metadata,
    Column("low_id", ForeignKey("entity_labels.id"), primary_key=True),
    Column("high_id", ForeignKey("entity_labels.id"), primary_key=True),
    Column("same", Boolean),
    Column("reason", Text, nullable=False),
    Column("run_id", Integer),
    Index("entity_pairs_by_high", "high_id"),
    Index("entity_pairs_by_reason", "reason"),
    Index("entity_pairs_by_run", "run_id"),
    sqlite_with_rowid=False,
    info=EXPORTED,
)

causes = Table(
    "causes",
    metadata,
    Column("cause_id", ForeignKey("items.id"), primary_key=True),
    Column("effect_id", ForeignKey("items.id"), primary_key=True),
    Index("causes_by_effect", "effect_id"),
    sqlite_with_rowid=False,
    info=EXPORTED,
)

# Which items and labels changed, in order. Neo4j follows it.
graph_changes = Table(
    "graph_changes",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("item_id", Integer),
    Column("label_id", Integer),
    # Random, so that a record restored from a backup is not taken for the one Neo4j followed.
    Column("stamp", BigInteger, nullable=False),
    sqlite_autoincrement=True,
    info=REBUILT,
)

_POSITIONS = select(graph_changes.c.sequence, graph_changes.c.stamp)
_LAST = _POSITIONS.order_by(graph_changes.c.sequence.desc()).limit(1)
_AT = _POSITIONS.where(graph_changes.c.sequence == bindparam("sequence"))


class LogPosition(NamedTuple):
    sequence: int = 0
    stamp: int = 0


def log_changes(db: Connection, column: Literal["item_id", "label_id"], ids: Iterable[int]) -> None:
    stamp = secrets.randbits(62)
    if rows := [{column: each, "stamp": stamp} for each in sorted(set(ids))]:
        db.execute(graph_changes.insert(), rows)


def last_position(db: Connection) -> LogPosition:
    return LogPosition(*db.execute(_LAST).first() or ())


def has_been_at(db: Connection, position: LogPosition) -> bool:
    """Whether this record has ever been at that position."""
    return LogPosition(*db.execute(_AT, {"sequence": position.sequence}).first() or ()) == position
