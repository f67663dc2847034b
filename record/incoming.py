"""A message to the agent, with all that an interface knows about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from .items import Origin
from .runs.run import Terms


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
    item_id: int | None = None
    """The item that they are copied from, if any, so that they are erased with it."""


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
    confirmed: bool = False
    """Whether the owner has agreed that later messages, facts and reminders leave with that."""
    marks: Sequence[bytes] = ()
    """Left on the stored message, so that a chat client's history can be matched to it."""


@dataclass(frozen=True)
class Submission:
    """A message that is stored, and whose turn has not begun."""

    id: int
    """Its number while it waits. It gets a message's id when its turn begins."""
    thread: str
    time: datetime
    text: str
    files: list[str]
    """The names of what is attached or forwarded."""
    speaker: str | None
    channel: str
    key: str | None
    replaces: str | None
