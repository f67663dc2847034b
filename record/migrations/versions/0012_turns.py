"""Waiting messages, and the branches that retries set aside."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "submissions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id"), nullable=False),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("received", sa.BigInteger(), nullable=False),
        sa.Column("reserved_until", sa.Float(), nullable=False),
        sa.Column("body", sa.JSON(none_as_null=True)),
        sa.Column("message_id", sa.Integer()),
        sqlite_autoincrement=True,
    )
    op.create_index("submissions_by_message", "submissions", ["message_id"])
    op.create_table(
        "submission_files",
        sa.Column("submission_id", sa.Integer(), sa.ForeignKey("submissions.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "old_branches",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id"), nullable=False),
        sa.Column("first_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
        sa.Column("head_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.Integer()),
        sqlite_autoincrement=True,
    )
    op.create_index("old_branches_by_thread", "old_branches", ["thread_id"])
    op.create_index("old_branches_by_run", "old_branches", ["run_id"])
    op.create_table(
        "set_aside_items",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("names", sa.JSON(none_as_null=True)),
    )
