"""A schedule's and an offer's text is its item's."""

from sqlalchemy import JSON, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from ...record.schema import Instant, metadata

schedules = Table(
    "schedules",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("kind", Text, nullable=False),
    Column("start", Instant, nullable=False),
    # What the clock was to show then, in ISO 8601. NULL in old rows.
    Column("local_start", Text),
    Column("every", Text),
    Column("cron", Text),
    # The zone in which `next_run` was worked out.
    Column("zone", Text, nullable=False),
    # NULL once it is over or deleted; the row stays for the log.
    Column("next_run", Instant),
    Column("paused", Boolean, nullable=False),
    Column("thread_id", ForeignKey("threads.id"), nullable=False),
    Column("channel", Text, nullable=False),
    Column("grants", JSON, nullable=False),
    Index("schedules_by_next_run", "next_run"),
)

firings = Table(
    "firings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("schedule_id", ForeignKey("schedules.item_id"), nullable=False),
    Column("due", Instant, nullable=False),
    Column("ended", Instant, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("message_id", ForeignKey("items.id")),
)

offers = Table(
    "offers",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    # A keyed hash, since a topic may be named in the owner's words.
    Column("topic", LargeBinary, nullable=False),
    Column("expires", Instant, nullable=False),
    Column("sent", Instant),
    Index("offers_by_topic", "topic"),
    Index("offers_by_expiry", "expires"),
    Index("offers_by_sending", "sent"),
)
