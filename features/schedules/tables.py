"""The tables of schedules, their runs and offers. The text of each is in its item."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Row,
    Table,
    Text,
)

from ...record.schema import EXPORTED, Instant, Rights, exported, metadata, timer

_GRANTS = Rights("grants of tools to jobs, now paused", "grants", {"grants": [], "paused": True})


def _describe(schedule: Row) -> tuple[object, ...]:
    repeats = schedule.cron or (schedule.every and f"every {schedule.every}")
    due = f"next at {schedule.next_run:%Y-%m-%d %H:%M} UTC" if schedule.next_run else "over"
    return schedule.kind, repeats, "paused" if schedule.paused else due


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
    # Of a watch: its `WatchState`.
    Column("seen", JSON(none_as_null=True)),
    Index("schedules_by_next_run", "next_run"),
    info=exported(kind="schedule", page=_describe, rights=_GRANTS),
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
    info=EXPORTED,
)

offers = Table(
    "offers",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    # A keyed hash, since a topic may be named in the owner's words.
    Column("topic", LargeBinary, nullable=False),
    Column("expires", Instant, nullable=False, info=timer(days=2)),
    Column("sent", Instant, info=timer()),
    Index("offers_by_topic", "topic"),
    Index("offers_by_expiry", "expires"),
    Index("offers_by_sending", "sent"),
    info=EXPORTED,
)
