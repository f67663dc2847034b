"""The table of texts that a background reader could not read."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from ...record.schema import EXPORTED, Instant, metadata

set_aside = Table(
    "set_aside",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("reader", Text, primary_key=True),
    # The characters from `start` to `stop`. `stop` is NULL for a whole text.
    Column("start", Integer, primary_key=True),
    Column("stop", Integer),
    Column("state", Text, nullable=False),
    # One of our own words: a provider's message may quote the text, which erasure must reach.
    Column("cause", Text, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("time", Instant, nullable=False),
    info=EXPORTED,
)
