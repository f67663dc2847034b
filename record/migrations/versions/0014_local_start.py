"""The time on the clock at which a schedule starts, which no change of zone or season moves."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("schedules", sa.Column("local_start", sa.Text()))
