"""A message to the agent, with all that an interface knows about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..memory.record.items import Origin
from ..memory.runs.run import Terms


@dataclass(frozen=True)
class Attachment:
    """An image, a recording or a document."""

    name: str
    data: bytes
    forwarded: bool = False
    """Whether someone else made it, so that a recording is not the sender's own words."""


@dataclass(frozen=True)
class Quoted:
    """Words that are not the sender's, such as a forwarded message."""

    text: str
    source: str


@dataclass(frozen=True)
class Incoming:
    text: str = ""
    attachments: Sequence[Attachment] = ()
    quoted: Sequence[Quoted] = ()
    terms: Terms = field(default_factory=Terms)
    speaker: str | None = None
    """Who or what wrote it, if not the owner."""
    origin: Origin | None = None
    """By default `owner`, `agent` or `other`, as the driver is the owner, a job or someone else."""
    key: str | None = None
    """A message that comes again under the same key is stored and answered once."""
    instructions: str = ""
    """From the program that sends it. They are shown in this turn only, as outside text."""
    replaces: str | None = None
    """The id of the owner's message whose place it takes, with all that followed that."""
