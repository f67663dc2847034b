"""The taint of an item, and the facts that are fit to share.

Older rows stay unmarked, so all that a model wrote before counts as untrusted.
"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("items", sa.Column("tainted", sa.Boolean()))
    op.add_column("facts", sa.Column("shareable", sa.Boolean()))
    # These were given for one task and covered every task.
    op.execute("DELETE FROM allowances WHERE situation IN ('job Task', 'job Task, outside text')")
