"""Commitments, and the messages that wait to be judged for them."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "commitments",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("commitment_id", sa.Integer(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due", sa.Text()),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("listed_as", sa.Text()),
    )
    op.create_index("commitments_by_id", "commitments", ["commitment_id"])
    op.create_index("commitments_by_state", "commitments", ["listed_as"])
    op.create_table(
        "commitment_flags",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
    )
    # What is here may have been mined already, so a job looks through it once.
    op.execute(
        "INSERT INTO properties (name, value) "
        "SELECT 'commitments_unsought_through', CAST(id AS TEXT) FROM items "
        "ORDER BY items.id DESC LIMIT 1"
    )
