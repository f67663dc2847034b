"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "barred_sentences",
        sa.Column("hash", sa.LargeBinary(), primary_key=True),
    )
    op.create_table(
        "changes",
        sa.Column("sequence", sa.Integer(), primary_key=True),
        sa.Column("vector_id", sa.BigInteger(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "documents",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("path", sa.Text(), unique=True),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("intent", sa.JSON(), nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("due", sa.Float(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("parked", sa.Boolean(), nullable=False),
        sa.Column("error", sa.Text()),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("until", sa.Float(), nullable=False),
    )
    op.create_table(
        "properties",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("value", sa.Text(), nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "threads",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), unique=True),
        sa.Column("audience", sa.Text(), nullable=False),
        sa.Column("head_id", sa.Integer()),
        sa.Column("forked_from_id", sa.Integer(), sa.ForeignKey("threads.id")),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "usage",
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("purpose", sa.Text(), primary_key=True),
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "vectors",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("stop", sa.Integer(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "items",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id")),
        sa.Column("parent_id", sa.Integer(), sa.ForeignKey("items.id")),
        sa.Column("position", sa.Integer()),
        sa.Column("role", sa.Text()),
        sa.Column("speaker", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("audience", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("replaced", sa.Boolean(), nullable=False),
        sa.Column("space", sa.Text()),
        sa.Column("external_id", sa.Text()),
        sa.Column("import_key", sa.LargeBinary()),
        sa.Column("fingerprint", sa.LargeBinary()),
        sa.Column("detail", sa.JSON(none_as_null=True)),
        sa.Column("text", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_index("items_by_fingerprint", "items", ["fingerprint"])
    op.create_index("items_by_import_key", "items", ["import_key"], unique=True)
    op.create_index("items_by_position", "items", ["thread_id", "position"])
    op.create_index("items_by_space", "items", ["space"])
    op.create_index("items_by_time", "items", ["time"])
    op.create_table(
        "facts",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("valid_to", sa.BigInteger()),
        sa.Column("closed_by", sa.Integer(), sa.ForeignKey("items.id")),
        sa.Column("known", sa.BigInteger(), nullable=False),
        sa.Column("wording", sa.LargeBinary(), nullable=False),
    )
    op.create_index("facts_by_successor", "facts", ["closed_by"])
    op.create_index("facts_by_wording", "facts", ["wording"])
    op.create_table(
        "log_parts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("after", sa.Integer(), nullable=False),
        sa.Column("through_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("log_parts_by_end", "log_parts", ["through_id"])
    op.create_index("log_parts_by_start", "log_parts", ["after"])
    op.create_table(
        "passages",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("document_id", sa.Integer(), sa.ForeignKey("documents.id"), nullable=False),
    )
    op.create_index("passages_by_document", "passages", ["document_id"])
    op.create_table(
        "personality_versions",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
    )
    op.create_index("personality_versions_by_name", "personality_versions", ["name", "item_id"])
    op.create_table(
        "portraits",
        sa.Column("entity_id", sa.Integer(), primary_key=True),
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "revisions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("fact_id", sa.Integer(), sa.ForeignKey("items.id"), nullable=False),
        sa.Column("other_id", sa.Integer(), sa.ForeignKey("items.id")),
        sa.Column("undone", sa.Boolean(), nullable=False),
    )
    op.create_index("revisions_by_fact", "revisions", ["fact_id"])
    op.create_index("revisions_by_other", "revisions", ["other_id"])
    op.create_index("revisions_by_run", "revisions", ["run_id"])
    op.create_table(
        "sources",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("source_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("derived", sa.Boolean(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("sources_by_source", "sources", ["source_id"])
    op.create_table(
        "traces",
        sa.Column("message_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("thread_id", sa.Integer(), sa.ForeignKey("threads.id"), nullable=False),
        sa.Column("requests", sa.JSON(), nullable=False),
    )
    op.create_index("traces_by_thread", "traces", ["thread_id", "message_id"])
    op.create_table(
        "unmined",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("permitted", sa.Boolean(), nullable=False),
        sa.Column("queued", sa.Float(), nullable=False),
    )
    op.create_index("unmined_by_lane", "unmined", ["lane", "permitted", "item_id"])
    op.create_table(
        "observations",
        sa.Column("item_id", sa.Integer(), sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("part_id", sa.Integer(), sa.ForeignKey("log_parts.id"), nullable=False),
        sa.Column("priority", sa.Text(), nullable=False),
        sa.Column("refers_to", sa.Text()),
    )
    op.create_index("observations_by_part", "observations", ["part_id"])
