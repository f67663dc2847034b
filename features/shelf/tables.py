"""The tables of episodes and slices. All that either says is in its item.

A slice holds its thread's messages at the positions `first` to `last`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, Text

from ...record.details import Detail, always_stored
from ...record.schema import EXPORTED, Instant, exported, metadata


@dataclass(frozen=True, kw_only=True)
class SliceDetail(Detail):
    title: str = always_stored("")
    summary: str = always_stored("")
    keywords: Sequence[str] = always_stored(())
    worth_keeping: bool = always_stored(False)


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
    info=EXPORTED,
)


episodes = Table(
    "episodes",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("state", Text, nullable=False),
    info=exported(kind="episode"),
)
