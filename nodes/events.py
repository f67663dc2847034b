"""What a turn reports as it goes. Every interface reads these and nothing else."""

from dataclasses import dataclass

from ..config.errors import EverthreadError
from ..memory.search.hits import Hit


@dataclass(frozen=True)
class Reply:
    text: str
    id: str
    message_id: str
    """The owner's message that it answers."""
    thread: str
    recalled: list[Hit]


@dataclass(frozen=True)
class Recalled:
    hits: list[Hit]
    failed_arms: dict[str, str]
    """The search arms that could not answer, each with the cause."""


@dataclass(frozen=True)
class Text:
    """The next piece of the reply."""

    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class Restarted:
    """The model broke off. The reply so far is `text`; whatever came after that is void."""

    reason: str
    text: str


@dataclass(frozen=True)
class ToolCalled:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ToolReturned:
    id: str
    name: str
    result: str
    failed: bool


@dataclass(frozen=True)
class Notice:
    """Something the owner should know that is not part of the reply."""

    text: str


@dataclass(frozen=True)
class Failed:
    """The last event of a turn that got no reply."""

    error: EverthreadError


@dataclass(frozen=True)
class Finished:
    """The last event of a turn that was answered."""

    reply: Reply


Event = (
    Recalled | Text | Reasoning | Restarted | ToolCalled | ToolReturned | Notice | Failed | Finished
)
