"""What is being searched for."""

from dataclasses import dataclass, field

from ...record.items import Role
from .scope import Scope
from .sieve import CompiledScope


@dataclass(frozen=True)
class Query:
    text: str
    """The question; for a follow-up, with what it follows. Empty if there is nothing to ask."""
    subject: str
    """The text without the names of speakers, which are matched apart."""
    terms: list[str]
    topic: list[str]
    """The terms of the subject."""
    speakers: list[str]
    """Those it names, in the order in which it names them."""
    names: list[str]
    """The terms it names them by."""
    role: Role | None
    """The owner's if it asks about "I", the agent's if about what "you" said."""
    period: list[float] | None
    """Start and end of the time asked about. It lifts a hit; it never filters."""
    depth: int
    """How many candidates each arm should return."""
    scope: Scope
    sieve: CompiledScope = field(repr=False)
    spoken: list[int] = field(repr=False)
    """Ids of all that those people said, if it is little enough to be searched by itself."""
