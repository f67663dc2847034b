"""The entity graph."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _key(name: str, table: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), sa.ForeignKey(f"{table}.id"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "entity_labels",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("qualifier", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("alias_of", sa.Integer()),
        sa.Column("space", sa.Text()),
        sa.Column("vector", sa.LargeBinary()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "entity_keys",
        sa.Column("key", sa.Text(), primary_key=True),
        _key("label_id", "entity_labels"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "entity_mentions",
        _key("item_id", "items"),
        _key("label_id", "entity_labels"),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("audience", sa.Text(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "entity_pairs",
        _key("low_id", "entity_labels"),
        _key("high_id", "entity_labels"),
        sa.Column("same", sa.Boolean()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Integer()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "causes", _key("cause_id", "items"), _key("effect_id", "items"), sqlite_with_rowid=False
    )
    op.create_table(
        "graph_changes",
        sa.Column("sequence", sa.Integer(), primary_key=True),
        sa.Column("item_id", sa.Integer()),
        sa.Column("label_id", sa.Integer()),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sqlite_autoincrement=True,
    )
    for table, by, columns in [
        ("entity_labels", "entity", ["entity_id"]),
        ("entity_labels", "name", ["name"]),
        ("entity_labels", "space", ["space"]),
        ("entity_keys", "label", ["label_id"]),
        ("entity_mentions", "label", ["label_id", "time", "item_id", "audience"]),
        ("entity_pairs", "high", ["high_id"]),
        ("entity_pairs", "reason", ["reason"]),
        ("entity_pairs", "run", ["run_id"]),
        ("causes", "effect", ["effect_id"]),
    ]:
        op.create_index(f"{table}_by_{by}", table, columns)
