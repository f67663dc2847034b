"""The refused facts that the owner has not yet accepted or dismissed."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "refusals",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("is_doubt", sa.Boolean(), nullable=False),
    )
