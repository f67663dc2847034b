"""Which items are pinned, and which wait for the classifier. All words are in the items."""

from typing import Literal, get_args

from sqlalchemy import Boolean, Column, Float, ForeignKey, Table, Text

from ...record.schema import EXPORTED, TRANSIENT, metadata

Topic = Literal["health", "instruction", "identity"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
"""In the order in which they get room."""

BY_MODEL, BY_HAND = 2.0, 3.0
"""The weights of a fact that extraction marked, and of one that was pinned on purpose."""

# The item is a `pin`, which is a sentence of the message that it is derived from, or a `fact`.
pins = Table(
    "pins",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("topic", Text, nullable=False),
    # The classifier's probability, or one of the weights above.
    Column("weight", Float, nullable=False),
    # Whether extraction had yet to read the message, and so has a say.
    Column("provisional", Boolean, nullable=False),
    Column("removed", Boolean, nullable=False),
    info=EXPORTED,
)

pin_queue = Table(
    "pin_queue",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    info=TRANSIENT,
)
