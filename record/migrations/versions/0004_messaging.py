"""Schedules, the inbox and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("every", sa.Text()),
        sa.Column("cron", sa.Text()),
        sa.Column("zone", sa.Text(), nullable=False),
        sa.Column("next_run", sa.BigInteger()),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id"), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("grants", sa.JSON(), nullable=False),
    )
    op.create_table(
        "firings",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("schedule_id", sa.Integer(), sa.ForeignKey("schedules.item_id"), nullable=False),
        sa.Column("due", sa.BigInteger(), nullable=False),
        sa.Column("ended", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Integer(), sa.ForeignKey("items.id")),
    )
    op.create_table(
        "offers",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("topic", sa.LargeBinary(), nullable=False),
        sa.Column("expires", sa.BigInteger(), nullable=False),
        sa.Column("sent", sa.BigInteger()),
    )
    op.create_table(
        "inbox",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Text(), nullable=False, unique=True),
        sa.Column("received", sa.BigInteger(), nullable=False),
        sa.Column("handled", sa.Boolean(), nullable=False),
        sa.Column("body", sa.JSON()),
        sa.Column("turn", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Text(), nullable=False, unique=True),
        sa.Column("chat_id", sa.BigInteger(), nullable=False),
        sa.Column("topic_id", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Integer()),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer()),
        sa.Column("body", sa.JSON()),
        sa.Column("message_id", sa.BigInteger()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due", sa.BigInteger(), nullable=False),
        sa.Column("problem", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "places",
        sa.Column("chat_id", sa.BigInteger(), primary_key=True),
        sa.Column("topic_id", sa.BigInteger(), primary_key=True),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.BigInteger()),
        sa.Column("run_id", sa.Integer()),
    )
    for table, by, columns in [
        ("schedules", "next_run", ["next_run"]),
        ("offers", "topic", ["topic"]),
        ("offers", "expiry", ["expires"]),
        ("offers", "sending", ["sent"]),
        ("inbox", "state", ["handled", "id"]),
        ("outbox", "state", ["state", "chat_id", "id"]),
        ("outbox", "kind", ["kind", "run_id"]),
    ]:
        op.create_index(f"{table}_by_{by}", table, columns)
