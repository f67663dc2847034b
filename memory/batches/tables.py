"""The texts that wait for a background reader, and those that one could not read."""

from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, Table, Text

from ...record.schema import EXPORTED, Instant, metadata, timer

unmined = Table(
    "unmined",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("lane", Integer, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("permitted", Boolean, nullable=False),
    Column("queued", Float, nullable=False, info=timer()),
    # Set if the owner has said no, as against not having been asked.
    Column("declined", Boolean),
    # The characters that are still to be read. NULL is the text's own start or end.
    Column("start", Integer),
    Column("stop", Integer),
    Index("unmined_by_lane", "lane", "permitted", "item_id"),
    Index("unmined_by_age", "permitted", "queued"),
    info=EXPORTED,
)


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
