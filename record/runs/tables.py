"""The tables of runs. They hold ids and names; what was said is in `items`."""

from sqlalchemy import JSON, Column, Float, ForeignKey, Index, Integer, Table, Text

from ..schema import EXPORTED, Instant, metadata, timer

turn_runs = Table(
    "turn_runs",
    metadata,
    Column("id", ForeignKey("items.id"), primary_key=True),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("parent_id", Integer),
    Column("status", Text, nullable=False),
    Column("terms", JSON, nullable=False),
    Column("started", Instant, nullable=False),
    Column("reply_id", Integer),
    # When a waiting run has something to go on with.
    Column("wake", Float, info=timer(days=2)),
    # Restarts since it last made progress.
    Column("restarts", Integer, nullable=False),
    Index("turn_runs_by_status", "status"),
    Index("turn_runs_by_parent", "parent_id"),
    info=EXPORTED,
)

calls = Table(
    "calls",
    metadata,
    Column("run_id", ForeignKey("items.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    # The model's answer that holds the call, and the call's place in it.
    Column("round_id", ForeignKey("items.id"), nullable=False),
    Column("place", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("risk", Text),
    Column("result_id", ForeignKey("items.id")),
    Column("ending", Text),
    info=EXPORTED,
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("items.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("risk", Text, nullable=False),
    Column("family", Text),
    Column("situation", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("expires", Instant, nullable=False),
    # What the call would erase. It quotes those texts, so any erasure empties it.
    Column("preview", JSON(none_as_null=True)),
    Index("approvals_by_call", "run_id", "number", unique=True),
    Index("approvals_by_status", "status"),
    sqlite_autoincrement=True,
    info=EXPORTED,
)

allowances = Table(
    "allowances",
    metadata,
    Column("name", Text, primary_key=True),
    Column("situation", Text, primary_key=True),
    info=EXPORTED,
)

tool_habits = Table(
    "tool_habits",
    metadata,
    Column("tool", Text, primary_key=True),
    Column("calls", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("seconds", Float, nullable=False),
    # The last calls: whether each worked, its seconds, and the names of its arguments.
    Column("recent", JSON, nullable=False),
    Column("guide", Text),
    info=EXPORTED,
)
