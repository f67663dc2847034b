"""The journal's tables. They hold ids; the words are in `items`."""

from sqlalchemy import JSON, Column, ForeignKey, Index, Integer, Table, Text

from ...record.schema import EXPORTED, metadata, revisions

# The profile is read from its own revisions, before every turn.
Index("revisions_by_action", revisions.c.action)

nights = Table(
    "nights",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    # The last revision that the run read as news.
    Column("read_through", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("probes", Integer, nullable=False),
    Column("found_before", Integer, nullable=False),
    Column("found_after", Integer, nullable=False),
    info=EXPORTED,
)

proposals = Table(
    "proposals",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("action", Text, nullable=False),
    # The facts that it is about; for a skill, the runs that it was drawn from.
    Column("about", JSON, nullable=False),
    Column("line_id", ForeignKey("items.id")),
    Column("status", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("first_revision", Integer),
    Column("last_revision", Integer),
    Index("proposals_by_run", "run_id"),
    Index("proposals_by_status", "status"),
    info=EXPORTED,
)

# Turns that did something with tools, and the names of those tools.
done_tasks = Table(
    "done_tasks",
    metadata,
    Column("message_id", ForeignKey("items.id"), primary_key=True),
    Column("tools", JSON, nullable=False),
    info=EXPORTED,
)

thoughts = Table(
    "thoughts", metadata, Column("item_id", ForeignKey("items.id"), primary_key=True), info=EXPORTED
)
