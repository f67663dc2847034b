"""The revisions of facts, the refused ones, and the entities' portraits."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from ...record.schema import EXPORTED, Instant, metadata, timer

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

refusals = Table(
    "refusals",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("is_doubt", Boolean, nullable=False),
    info=EXPORTED,
)

portraits = Table(
    "portraits",
    metadata,
    Column("entity_id", Integer, primary_key=True),
    Column("item_id", ForeignKey("items.id"), nullable=False),
    # Of the entity's name and facts when it was written.
    Column("digest", BigInteger, nullable=False),
    info=EXPORTED,
)
