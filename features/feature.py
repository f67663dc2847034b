"""A feature adds one ability to an agent: its tools, jobs, prompt section and share of erasure."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from ..config.accounts import Account
from ..config.errors import InputError
from ..config.event_loop import EventLoopThread
from ..config.health import Check
from ..config.live import LiveSettings
from ..config.paths import Home
from ..config.settings import Settings
from ..memory.background_model import LazyModels
from ..memory.erasure.erasing import Intent
from ..memory.erasure.plans import Preview, Target
from ..memory.memory import Memory
from ..nodes.events import Event
from ..record.incoming import Incoming
from ..record.items import Origin
from ..record.messages import Message
from ..record.runs.run import TO_OWNER, Run
from ..record.threads import MAIN
from ..tools.sandbox.sandbox import Sandbox
from ..tools.taint import Section
from ..tools.tool import Tool

JobHandler = Callable[..., Awaitable[object]]
"""Does one kind of job. It is given the job's payload as keywords."""


@dataclass(frozen=True)
class Periodic:
    """Work that is repeated while an agent is open. A plain function is run in a thread."""

    work: Callable[[], object]
    seconds: float
    at_start: bool = True


@dataclass(frozen=True)
class Confirmation:
    """Something that the agent has drafted, and that takes effect only if the owner accepts it."""

    key: str
    title: str
    text: str


@dataclass(frozen=True)
class Upcoming:
    """A meeting or a commitment that is near enough to speak up about."""

    key: str
    """It is raised once under this."""
    line: str
    about: str
    """What to ask memory."""
    until: datetime
    item_ids: Sequence[int] = ()
    """The item that the line quotes, then its sources. With none, the line is outside text."""
    is_routine: bool = False
    """Whether it is raised only if memory has something on it."""


class Jobs(Protocol):
    """The job queue, as features use it."""

    def request(self, kind: str, *, delay: float | None = None, **payload: int) -> None:
        """Queue a job, if this agent has a handler for its kind."""

    def wake(self) -> None:
        """Look for due jobs now."""


class Say(Protocol):
    """Stores a message of the agent's outside any turn, once for each `key`."""

    def __call__(
        self,
        text: str,
        thread: str = MAIN,
        channel: str = TO_OWNER,
        files: Sequence[Path] = (),
        key: str | None = None,
        *,
        origin: Origin = "agent",
        derived_from: Sequence[int] = (),
        quiet: bool = False,
    ) -> Message: ...


@dataclass(frozen=True)
class FeatureContext:
    """All that a feature is given."""

    memory: Memory
    """It has the record, the home and the settings too."""
    models: LazyModels
    jobs: Jobs
    loop: EventLoopThread
    sandbox: Sandbox
    config: LiveSettings
    say: Say
    offer: Callable[[str, str, Sequence[int]], bool]
    """Says a text unasked, once for each topic, as the caps and quiet hours allow."""
    submit: Callable[[Incoming, str, Callable[[Event], None]], Awaitable[None]]
    """Sends a message to a thread, and follows its turn to the end."""
    preview_erasure: Callable[[Target], Preview]
    open_memory: Callable[[Home], AbstractContextManager[Memory]]
    """Opens another agent's memory, once any erasure that was cut off there is finished."""
    features: Callable[[], Iterable["Feature"]]
    """All of the agent's, for a feature that gathers what the methods of `Feature` return."""


class Feature:
    """The base of every feature, which overrides what it needs.

    Every command builds every feature, so each imports and starts things when first used.
    """

    def __init__(self, context: FeatureContext) -> None:
        self.context, self.memory = context, context.memory

    async def before_turn(self) -> None:
        """Get ready for a turn."""

    def tools(self) -> Iterable[Tool]:
        """The tools to offer now. It is called before each model call, in a thread."""
        return ()

    def prompt(self) -> Section:
        """A section of a private turn's prefix, with its origin. It should change seldom."""
        return Section()

    def facts_in_prompt(self) -> Collection[int]:
        """The ids of the facts that this section shows, so that no other repeats them."""
        return ()

    def after_turn(self, run: Run) -> None:
        """Follow up on a turn that has its reply. Slow work belongs in a job."""

    def jobs(self) -> Mapping[str, JobHandler]:
        """A handler for each kind of job that this agent's settings let it run."""
        return {}

    def periodic(self) -> Iterable[Periodic]:
        """The work to repeat while an agent with background work is open."""
        return ()

    def briefing(self, now: datetime) -> Mapping[str, Sequence[tuple[int | None, str]]]:
        """Lines for the morning briefing by heading, each with the id of the item it quotes.

        A line with no id counts as outside text.
        """
        return {}

    def upcoming(self, now: datetime) -> Iterable[Upcoming]:
        """What is about to happen or fall due, for a proactive message."""
        return ()

    def confirmations(self) -> list[Confirmation]:
        """The drafts that wait for the owner."""
        return []

    def resolve(self, key: str, accept: bool) -> str:
        """Accept or reject one of those, and say what came of it."""
        raise InputError(f"Nothing waits under {key!r}.")

    def chosen_by(self, target: Target) -> Iterable[str]:
        """The ids of the items that a target names in a way that only this feature can resolve."""
        return ()

    def preview_erasure(self, plan: Preview) -> None:
        """Add to the plan the copies that only this feature knows of."""

    def erase(self, intent: Intent) -> None:
        """Erase this feature's copies, while the record still has the texts. It may run twice."""

    def after_erase(self) -> None:
        """Clean up after anything has been erased from the record."""

    async def stop(self) -> None:
        """End what is running, as the agent closes."""

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """Finish a clone of everything. The record and the workspace are already copied."""

    @staticmethod
    def accounts() -> Iterable[Account]:
        """The outside accounts that the terminal and the dashboard offer to set up for it."""
        return ()

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        """The feature's rows of `doctor`. It changes nothing."""
        return ()
