"""A part adds one ability to an agent: its tools, its jobs, and its share of erasure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..agent.worker import Handler
from ..config.errors import InputError
from ..config.paths import Home
from ..config.settings import Settings
from ..memory.erasure.erasing import Intent
from ..memory.erasure.plans import Preview
from ..memory.health import Check
from ..record.runs.run import Run
from ..tools.taint import Section

if TYPE_CHECKING:
    from ..agent.core import Core
    from ..tools.tool import Tool


@dataclass(frozen=True)
class Confirmation:
    """Something that the agent has drafted, and that takes effect only if the owner accepts it."""

    key: str
    title: str
    text: str


class Feature:
    """Every command builds every part, so a part imports and starts things when first used."""

    def __init__(self, core: "Core") -> None:
        self.core = core

    async def prepare(self) -> None:
        """Awaited before each turn."""

    def tools(self) -> Iterable["Tool"]:
        """Asked for before each model call, in a thread."""
        return ()

    def prompt(self) -> Section:
        """A section of a private turn's prefix, with its origin. It should change seldom."""
        return Section()

    def after_turn(self, run: Run) -> None:
        """Called in a thread once a turn has its reply. Slow work belongs in a job."""

    def jobs(self) -> Mapping[str, Handler]:
        return {}

    async def attend(self) -> None:
        """Runs for as long as an agent with background work is open."""

    def confirmations(self) -> list[Confirmation]:
        """Each key starts with the part's name and a colon, such as `shelf:12`."""
        return []

    def confirm_choice(self, key: str, accept: bool) -> str:
        """Settle one of those, and say what came of it."""
        raise InputError(f"Nothing waits under {key!r}.")

    def preview_forgetting(self, plan: Preview) -> None:
        """Add to the plan what only this part knows of."""

    def erase(self, intent: Intent) -> None:
        """Erase this part's copies, while the record still has the texts. It may be run twice."""

    def tidy_up(self) -> None:
        """Called after anything has been erased from the record."""

    async def stop(self) -> None:
        """Awaited when the agent closes."""

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """Finish a clone of everything. The record and the workspace are already copied."""

    @staticmethod
    def examine(home: Home, settings: Settings) -> Iterable[Check]:
        """The part's rows of `doctor`. It changes nothing."""
        return ()
