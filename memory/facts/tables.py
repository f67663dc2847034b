"""The refused facts, and the entities' portraits."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, Table

from ...record.schema import EXPORTED, metadata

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
