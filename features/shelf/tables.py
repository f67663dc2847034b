"""The shelf's table. All that an episode says, and its file's name, is in its item."""

from sqlalchemy import Column, ForeignKey, Table, Text

from ...record.schema import exported, metadata

episodes = Table(
    "episodes",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("state", Text, nullable=False),
    info=exported(kind="episode"),
)
