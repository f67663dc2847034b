"""Runs, the journal of tool calls, and approvals."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _item(name: str, **options: bool) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), sa.ForeignKey("items.id"), **options)  # pyright: ignore[reportArgumentType]


def upgrade() -> None:
    op.create_table(
        "turn_runs",
        _item("id", primary_key=True),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id"), nullable=False),
        sa.Column("parent_id", sa.Integer()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("terms", sa.JSON(), nullable=False),
        sa.Column("started", sa.BigInteger(), nullable=False),
        sa.Column("reply_id", sa.Integer()),
        sa.Column("wake", sa.Float()),
        sa.Column("restarts", sa.Integer(), nullable=False),
    )
    op.create_index("turn_runs_by_status", "turn_runs", ["status"])
    op.create_index("turn_runs_by_parent", "turn_runs", ["parent_id"])
    op.create_table(
        "calls",
        _item("run_id", primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        _item("round_id", nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("risk", sa.Text()),
        _item("result_id"),
        sa.Column("ending", sa.Text()),
    )
    op.create_table(
        "approvals",
        sa.Column("id", sa.Integer(), primary_key=True),
        _item("run_id", nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("risk", sa.Text(), nullable=False),
        sa.Column("family", sa.Text()),
        sa.Column("situation", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("expires", sa.BigInteger(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("approvals_by_call", "approvals", ["run_id", "number"], unique=True)
    op.create_index("approvals_by_status", "approvals", ["status"])
    op.create_table(
        "allowances",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("situation", sa.Text(), primary_key=True),
    )
    op.create_table(
        "tool_habits",
        sa.Column("tool", sa.Text(), primary_key=True),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("recent", sa.JSON(), nullable=False),
        sa.Column("guide", sa.Text()),
    )
