"""Which files of the watched folder have been read."""

from sqlalchemy import Column, LargeBinary, Table, Text

from ...record.schema import EXPORTED, metadata

watched_files = Table(
    "watched_files",
    metadata,
    # Keyed hashes: of its path, and of its size and time of change.
    Column("path", LargeBinary, primary_key=True),
    Column("version", LargeBinary, nullable=False),
    Column("problem", Text),
    info=EXPORTED,
)
