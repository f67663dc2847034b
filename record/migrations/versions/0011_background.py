"""Where background work stands, what it has set aside, and what unattended work has spent."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("unmined", sa.Column("declined", sa.Boolean()))
    op.add_column("unmined", sa.Column("start", sa.Integer()))
    op.add_column("unmined", sa.Column("stop", sa.Integer()))
    op.create_index("unmined_by_age", "unmined", ["permitted", "queued"])
    op.add_column("jobs", sa.Column("waits_for", sa.Text()))
    # Jobs used to give up during an outage.
    op.execute("UPDATE jobs SET parked = false, attempts = 0 WHERE attempts > 0")
    op.create_table(
        "set_aside",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("reader", sa.Text(), primary_key=True),
        sa.Column("start", sa.Integer(), primary_key=True),
        sa.Column("stop", sa.Integer()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("share", sa.Text(), primary_key=True),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("dollars", sa.Float(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
    )
