"""Chat clients' marks, and the key-value store."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "client_marks",
        sa.Column("mark", sa.LargeBinary(), primary_key=True),
        sa.Column("message_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
    )
    op.create_table(
        "stored_values",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
    )
    op.create_index("stored_values_by_path", "stored_values", ["path"])
