"""What each watch has seen."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("schedules", sa.Column("seen", sa.JSON()))
