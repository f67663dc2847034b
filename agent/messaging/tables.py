"""A `body` is the only text here, and it is dropped as soon as its row is settled."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, Table, Text

from ...record.schema import EXPORTED, IN_TRANSIT, Instant, metadata, timer

inbox = Table(
    "inbox",
    metadata,
    Column("id", Integer, primary_key=True),
    # The bot's id and the update's.
    Column("key", Text, nullable=False, unique=True),
    Column("received", Instant, nullable=False),
    Column("handled", Boolean, nullable=False),
    Column("body", JSON(none_as_null=True)),
    # The key of the turn that it is part of, fixed before the turn starts.
    Column("turn", Text),
    Index("inbox_by_state", "handled", "id"),
    sqlite_autoincrement=True,
    info=IN_TRANSIT,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("chat_id", BigInteger, nullable=False),
    Column("topic_id", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    # The forked agent in whose record `item_id` and `run_id` are; '' is this one.
    Column("agent", Text, nullable=False),
    Column("item_id", Integer),
    Column("part", Integer, nullable=False),
    Column("run_id", Integer),
    Column("body", JSON(none_as_null=True)),
    # Telegram's id. A row that has one before it is sent is an edit.
    Column("message_id", BigInteger),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", Instant, nullable=False, info=timer(days=2)),
    Column("problem", Text),
    Index("outbox_by_state", "state", "chat_id", "id"),
    Index("outbox_by_kind", "kind", "run_id"),
    sqlite_autoincrement=True,
    info=IN_TRANSIT,
)

# Where the messages of a chat, or of one of its topics, go.
places = Table(
    "places",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("topic_id", BigInteger, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("thread_id", Integer, nullable=False),
    # The last message that was a turn by itself, and that turn: an edit of it is a retry.
    Column("message_id", BigInteger),
    Column("run_id", Integer),
    info=EXPORTED,
)
