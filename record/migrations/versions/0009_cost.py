"""What model calls cost, in dollars."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("usage", sa.Column("cost", sa.Float()))
