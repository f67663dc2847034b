"""What is being searched for."""

from dataclasses import dataclass

from .scope import Scope


@dataclass(frozen=True)
class Query:
    text: str
    subject: str
    """The text without the names of speakers, which are matched apart."""
    terms: list[str]
    speakers: list[str]
    period: list[float] | None
    """Start and end of the time asked about. It lifts a hit; it never filters."""
    depth: int
    """How many candidates each arm should return."""
    scope: Scope
