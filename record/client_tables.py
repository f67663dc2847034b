"""They hold ids and keyed hashes only, so erasure has nothing to do here."""

from sqlalchemy import Column, ForeignKey, Index, LargeBinary, Table, Text

from .schema import EXPORTED, Instant, metadata

# What a chat client has sent, and the message that it became.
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
