"""The tables of commitments. Their words are in their items."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Row, Table, Text

from ...record.items import FeatureKind
from ...record.schema import EXPORTED, exported, metadata

COMMITMENT = FeatureKind("commitment")


def _describe(entry: Row) -> tuple[object, ...]:
    undone = "taken back" if entry.undone else ""
    return f"of #{entry.commitment_id}", entry.state, entry.due and f"due {entry.due}", undone


# A row for each time that a commitment was made, changed or closed.
entries = Table(
    "commitments",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    # The item of its entry that was stored first, from which the others are derived.
    Column("commitment_id", Integer, nullable=False),
    Column("who", Text, nullable=False),
    Column("state", Text, nullable=False),
    # YYYY-MM-DD, if this entry gives a date.
    Column("due", Text),
    Column("undone", Boolean, nullable=False),
    # The whole commitment's state, on the one entry whose wording is shown. NULL on the others.
    Column("listed_as", Text),
    Index("commitments_by_id", "commitment_id"),
    Index("commitments_by_state", "listed_as"),
    info=exported(kind=COMMITMENT, page=_describe),
)

# The messages that extraction has flagged, and that have not been judged yet.
flagged = Table(
    "commitment_flags",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    info=EXPORTED,
)
