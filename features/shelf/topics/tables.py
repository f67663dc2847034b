"""The slices' table. A slice holds its thread's messages at the positions `first` to `last`."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table

from ....record.schema import Instant, metadata

slices = Table(
    "slices",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("first", Integer, nullable=False),
    Column("last", Integer, nullable=False),
    Column("ended", Instant, nullable=False),
    Column("closed", Boolean, nullable=False),
    Index("slices_by_thread", "thread_id", "last"),
)
