"""A run is one turn, from the message that began it to its last reply."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Driver = Literal["owner", "job", "other"]
Status = Literal["running", "waiting", "done", "blocked", "failed", "cancelled"]
TierName = Literal["main", "fast", "deep"]

ACTIVE: tuple[Status, ...] = ("running", "waiting")
WORK = "work"
TO_OWNER = "owner"
"""The channel of a message that should reach the owner wherever they are."""
INSIDE = "task"
"""The channel of a message in a child thread, which is shown nowhere else."""
NOTHING_TO_SAY = "(Nothing to say.)"
"""The reply of a scheduled job that reports nothing."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    """On whose word a turn runs, with what rights, and where its replies go."""

    driver: Driver = "owner"
    """`job` is a schedule, a webhook or background work; `other` is anyone else in a group."""
    channel: str = ""
    """Where replies are shown, such as `web`. Each message of the agent's carries it."""
    attended: bool = False
    """Whether the owner can be asked to approve a call. If not, the call is refused."""
    grants: list[str] = field(default_factory=list)
    """The tools that this run may call unasked."""
    tools: list[str] | None = None
    """If given, no other tool is offered."""
    topology: str | None = None
    tier: TierName = "main"
    schedule: int | None = None
    """The scheduled job that this is a run of."""
    spoken: bool = False
    """Whether its chat gets each reply as a voice note too."""


@dataclass(frozen=True)
class Run:
    id: int
    """The id of the message that began it."""
    thread_id: int
    thread: str
    audience: str
    terms: Terms
    status: Status
    started: datetime
    parent_id: int | None
    reply_id: int | None
    """Its latest reply. A run that waits has one that says what for."""
    wake: float | None = None

    @property
    def is_task(self) -> bool:
        """Whether it goes on by itself and reports to the thread that started it."""
        return self.parent_id is not None and self.terms.topology == WORK

    @property
    def is_scheduled(self) -> bool:
        """Whether a schedule began it. Nobody waits for its reply, so it may have none."""
        return self.terms.schedule is not None and self.parent_id is None

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE
