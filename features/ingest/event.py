"""An event as it arrives, and the fragments that it is cut into."""

from dataclasses import dataclass
from datetime import datetime

from ...config.errors import InputError

EVENT_BYTES = 25_000_000
TEXT_CHARS = 2_000_000


@dataclass(frozen=True)
class LifeEvent:
    """A note, calendar, recording, picture or document that is sent in."""

    name: str
    data: bytes
    mine: bool = False
    """Whether the owner vouches that its words are the owner's own."""
    link: str = ""
    """Where the original is."""
    key: str = ""
    """An event that comes again under the same key replaces the earlier one."""
    time: datetime | None = None


@dataclass(frozen=True)
class Fragment:
    """A piece of an event's text, with its place in the original."""

    text: str
    place: str
    """Where it is in the original, as the fragment part of a URL."""
    foreign: bool = False
    """Whether the words may be someone else's, whoever sent the event."""
    time: datetime | None = None


class Unreadable(InputError):
    """An event that cannot be read. `problem` holds nothing of it, so that it can be kept."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name}: {problem}. Nothing was stored.")
        self.problem = problem


def check_size(name: str, size: int) -> None:
    if size > EVENT_BYTES:
        raise Unreadable(name, f"is larger than {EVENT_BYTES // 10**6} MB")
