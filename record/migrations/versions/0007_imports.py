"""Which thread each imported conversation became."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "imported_chats",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("thread_id", sa.Integer, sa.ForeignKey("threads.id"), nullable=False),
    )
    op.create_index("imported_chats_by_thread", "imported_chats", ["thread_id"])
