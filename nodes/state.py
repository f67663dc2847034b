"""A turn's state. It stays small, because history is read from the record."""

from typing import NotRequired, TypedDict

from ..record.runs.run import TierName


class TurnUpdate(TypedDict, total=False):
    """What a node returns."""

    head: int
    window_after: int
    log: list[int]
    personalities: list[str]
    persona: str
    recalled: list[list[int]]
    failed_arms: list[str]
    notes: list[str]
    kind: str
    rounds: list[int]
    put_back: bool


class TurnState(TypedDict):
    thread: int
    audience: str
    message: int
    """The id of the owner's message."""
    head: int
    """The newest message: the owner's until the reply is stored."""
    window_after: int
    """Messages past this position are in the prompt word for word."""
    log: list[int]
    """The parts of the observation log that are in the prompt."""
    personalities: list[str]
    """Loaded besides `common`."""
    erasures: int
    """How many there had been when the turn began."""
    persona: NotRequired[str]
    recalled: NotRequired[list[list[int]]]
    """Excerpts: each an item's id, a start and a stop."""
    failed_arms: NotRequired[list[str]]
    notes: NotRequired[list[str]]
    """Lines that a node wants the model to see in this turn only."""
    instructions: NotRequired[str]
    """From the program that sent the message. They count as outside text."""
    tier: NotRequired[TierName]
    kind: NotRequired[str]
    """Which limits hold: those of a `chat` turn, a `subagent` or `work`."""
    rounds: NotRequired[list[int]]
    """The ids of this turn's rounds of tool calls, which are in the journal."""
    put_back: NotRequired[bool]
    """Whether an answer was withdrawn, for claiming an action that no call had taken."""


CARRIED = ("window_after", "log", "personalities")
"""What one turn hands to the next."""
