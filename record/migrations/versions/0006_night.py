"""The journal of consolidation, tasks that may become skills, and the watched folder."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "nights",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("read_through", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.Column("found_before", sa.Integer(), nullable=False),
        sa.Column("found_after", sa.Integer(), nullable=False),
    )
    op.create_table(
        "proposals",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("about", sa.JSON(), nullable=False),
        sa.Column("line_id", sa.Integer(), sa.ForeignKey("items.id")),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("first_revision", sa.Integer()),
        sa.Column("last_revision", sa.Integer()),
    )
    op.create_table(
        "done_tasks",
        sa.Column("message_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("tools", sa.JSON(), nullable=False),
    )
    op.create_table(
        "thoughts", sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True)
    )
    op.create_table(
        "watched_files",
        sa.Column("path", sa.LargeBinary(), primary_key=True),
        sa.Column("version", sa.LargeBinary(), nullable=False),
        sa.Column("problem", sa.Text()),
    )
    op.create_index("proposals_by_run", "proposals", ["run_id"])
    op.create_index("proposals_by_status", "proposals", ["status"])
    op.create_index("revisions_by_action", "revisions", ["action"])
