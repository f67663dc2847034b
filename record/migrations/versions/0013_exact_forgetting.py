"""Where a source states a fact, and the list that an approval of an erasure shows."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("sources", sa.Column("start", sa.Integer()))
    op.add_column("sources", sa.Column("stop", sa.Integer()))
    op.add_column("approvals", sa.Column("preview", sa.JSON(none_as_null=True)))
