"""The importers' table in the record."""

from sqlalchemy import Column, ForeignKey, Index, LargeBinary, Table

from ...record.schema import EXPORTED, metadata

# Which thread each imported conversation became, by a keyed hash of its format and id.
imported_chats = Table(
    "imported_chats",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Index("imported_chats_by_thread", "thread_id"),
    info=EXPORTED,
)
