"""Imported files, and which items are their passages."""

from sqlalchemy import Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from ...record.schema import EXPORTED, metadata

documents = Table(
    "documents",
    metadata,
    Column("id", Integer, primary_key=True),
    # NULL once all of its passages are erased.
    Column("path", Text, unique=True),
    info=EXPORTED,
)

passages = Table(
    "passages",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("document_id", ForeignKey("documents.id"), nullable=False),
    Index("passages_by_document", "document_id"),
    info=EXPORTED,
)

# Keyed hashes of a file's path with each sentence that was erased from it.
barred_sentences = Table(
    "barred_sentences", metadata, Column("hash", LargeBinary, primary_key=True), info=EXPORTED
)
