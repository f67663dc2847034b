"""The channels' tables. The words in a row are dropped as soon as it is handled or sent."""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Index, Integer, Table, Text

from ...record.schema import IN_TRANSIT, Instant, exported, metadata, timer

inbox = Table(
    "inbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("received", Instant, nullable=False),
    Column("handled", Boolean, nullable=False),
    # The update, as the channel gave it.
    Column("body", JSON(none_as_null=True)),
    # The key of the turn that it is part of, fixed before the turn starts, and its words.
    Column("turn", Text),
    Column("text", Text),
    Index("inbox_by_key", "channel", "key", unique=True),
    Index("inbox_by_state", "handled", "id"),
    sqlite_autoincrement=True,
    info=IN_TRANSIT,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("chat_id", Text, nullable=False),
    Column("topic_id", Text, nullable=False),
    Column("is_group", Boolean, nullable=False),
    Column("kind", Text, nullable=False),
    # The forked agent in whose record `item_id` and `run_id` are; '' is this one.
    Column("agent", Text, nullable=False),
    Column("item_id", Integer),
    Column("part", Integer, nullable=False),
    Column("run_id", Integer),
    Column("body", JSON(none_as_null=True)),
    # The answers that a card takes.
    Column("choices", JSON(none_as_null=True)),
    # The service's id, or '' if it cannot edit. A row that has one before it is sent is an edit.
    Column("message_id", Text),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", Instant, nullable=False, info=timer(days=2)),
    Column("problem", Text),
    Index("outbox_by_key", "channel", "key", unique=True),
    Index("outbox_by_state", "state", "chat_id", "id"),
    Index("outbox_by_kind", "kind", "run_id"),
    sqlite_autoincrement=True,
    info=IN_TRANSIT,
)


def _upgrade_place(row: dict[str, Any]) -> dict[str, Any]:
    """Exports before format 0015 know only Telegram, and hold its ids as numbers."""
    if "channel" in row:
        return row
    ids = {name: str(row[name]) for name in ("chat_id", "message_id") if name in row}
    return row | ids | {"channel": "telegram", "topic_id": str(row.get("topic_id") or "")}


# Where the messages of a chat, or of one of its topics, go.
places = Table(
    "places",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("chat_id", Text, primary_key=True),
    Column("topic_id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("thread_id", Integer, nullable=False),
    # The last message that was a turn by itself, and that turn: an edit of it is a retry.
    Column("message_id", Text),
    Column("run_id", Integer),
    info=exported(upgrade=_upgrade_place),
)
