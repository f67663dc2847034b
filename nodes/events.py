"""What a turn reports as it goes. Every interface reads these and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config.errors import EverthreadError
from ..memory.search.hits import Hit
from ..record.messages import Message
from ..record.runs.approvals import Approval


@dataclass(frozen=True)
class Reply:
    text: str
    id: str
    message_id: str
    """The owner's message that it answers."""
    thread: str
    recalled: list[Hit]
    approvals: list[Approval] = field(default_factory=list)
    """The calls that wait for the owner. Answering one continues the turn."""
    files: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Started:
    """The message is stored."""

    run_id: int
    thread: str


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
class ApprovalNeeded:
    approval: Approval


@dataclass(frozen=True)
class Said:
    """A message of the agent's that is not the turn's reply."""

    message: Message


@dataclass(frozen=True)
class Listening:
    """A tool waits for the owner's next message in this thread."""


@dataclass(frozen=True)
class Notice:
    """Something the owner should know that is not part of the reply."""

    text: str
    passing: bool = False
    """Whether it tells of a wait, and so holds only until the turn goes on."""


@dataclass(frozen=True)
class Failed:
    """The last event of a turn that got no reply."""

    error: EverthreadError


@dataclass(frozen=True)
class Finished:
    """The last event of a turn that was answered."""

    reply: Reply


Event = (
    Started
    | Recalled
    | Text
    | Reasoning
    | Restarted
    | ToolCalled
    | ToolReturned
    | ApprovalNeeded
    | Said
    | Listening
    | Notice
    | Failed
    | Finished
)
Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Step:
    """A node of the graph begins or is done. Only watchers who ask for steps get these."""

    path: tuple[str, ...]
    done: bool
    seconds: float
    change: dict[str, Any]


def outcome_of(events: list[Event]) -> Reply:
    """The reply that a turn's events end with. If they end with a failure, it is raised."""
    last = events[-1]
    if isinstance(last, Failed):
        raise last.error
    assert isinstance(last, Finished)
    return last.reply
