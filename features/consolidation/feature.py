"""The profile, consolidation, and what the agent does while the owner is away."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from ...agent.worker import Handler
from ...config.errors import EverthreadError, SettingsError
from ...config.paths import Home, user_path
from ...config.settings import Settings
from ...memory.background_model import has_background_model
from ...memory.erasure.erasing import Intent
from ...memory.facts.unconsolidated import NIGHT_JOB
from ...memory.health import Check
from ...record.jobs import NotNow
from ...record.runs.run import Run
from ...tools.taint import Section
from ..feature import Confirmation, Feature
from ..ingest.feature import SCAN_JOB, LifeEvents
from .jobs import Consolidator
from .journal import NightRun
from .notes import Note
from .profile_editor import Profile
from .skill_candidates import SkillCandidates
from .skills import SKILL_JOB
from .thinking.jobs import THINK_JOB, Thinking

if TYPE_CHECKING:
    from ...agent.core import Core

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOK_SECONDS = 300


class Consolidation(Feature):
    def __init__(self, core: "Core") -> None:
        super().__init__(core)
        self._skills = SkillCandidates(core)
        self.profile, self.journal = Profile(core), Consolidator(core, self._skills)
        self.thinking, self.events = Thinking(core), LifeEvents(core)
        settings, has_model = core.settings, has_background_model(core.settings)
        self._is_on = {
            NIGHT_JOB: has_model and settings.night.consolidate,
            SKILL_JOB: has_model and settings.night.propose_skills,
            THINK_JOB: has_model and settings.thinking.enabled,
            SCAN_JOB: bool(self.events.folder),
        }

    def run(self) -> list[NightRun]:
        """Consolidate now, whatever the hour."""
        return self._now(self.journal.work)

    def think(self) -> list[Note]:
        """Run the thinking loop once now, even if it is not enabled."""
        return self._now(self.thinking.run)

    def request_due(self, now: datetime | None = None, *, wake_parked: bool = False) -> None:
        """A job that kept failing rests until the owner is back, so silence costs nothing."""
        checks = {
            NIGHT_JOB: lambda: self.journal.is_due(now or datetime.now(UTC)),
            THINK_JOB: self.thinking.is_due,
        }
        for kind, is_due in checks.items():
            if self._is_on[kind] and is_due():
                queued = [job for job in self.core.memory.jobs.all() if job.kind == kind]
                if not queued or (wake_parked and queued[0].parked):
                    self.core.request(kind)

    def prompt(self) -> Section:
        return self.profile.prompt()

    def after_turn(self, run: Run) -> None:
        if self._is_on[SKILL_JOB]:
            self._skills.notice(run)
        self.request_due(wake_parked=True)

    def jobs(self) -> Mapping[str, Handler]:
        handlers: dict[str, Callable[..., Any]] = {
            NIGHT_JOB: self.journal.work,
            SKILL_JOB: self._skills.propose,
            THINK_JOB: self.thinking.run,
            SCAN_JOB: self.events.read_folder,
        }
        return {kind: handler for kind, handler in handlers.items() if self._is_on[kind]}

    async def attend(self) -> None:
        looks = [self._look_at_the_clock] + [self.events.look] * self._is_on[SCAN_JOB]
        await asyncio.gather(*map(_keep_looking, looks))

    def confirmations(self) -> list[Confirmation]:
        return [
            Confirmation(
                f"night:{each.id}",
                "A new skill" if each.action == "skill" else "A change to memory",
                "\n\n".join(filter(None, [each.summary, f"Why I ask: {each.reason}.", each.words])),
            )
            for each in self.journal.pending()
        ]

    def confirm_choice(self, key: str, accept: bool) -> str:
        self.journal.answer(key.removeprefix("night:"), accept=accept)
        return "Done." if accept else "Left as it is."

    def erase(self, intent: Intent) -> None:
        self._skills.erase(intent.items)

    @staticmethod
    def examine(home: Home, settings: Settings) -> Iterable[Check]:
        if chosen := settings.events.folder:
            folder = home.root / user_path(chosen)
            if folder.is_dir() or home.parent:
                yield Check("events", "ok", f"{folder} is watched by the main agent")
            else:
                yield Check("events", "fault", f"events.folder: {folder} is not a folder")

    def _look_at_the_clock(self) -> float:
        self.request_due()
        return _LOOK_SECONDS

    def _now(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if not has_background_model(self.core.settings):
            raise SettingsError("This needs a chat model. Run `everthread setup`.")
        try:
            return self.core.loop.run(work())
        except NotNow as why:
            raise SettingsError(f"Not today: {why}.") from None


async def _keep_looking(look: Callable[[], float]) -> None:
    """`look` says how long to rest after it."""
    while True:
        try:
            rest = await asyncio.to_thread(look)
        except EverthreadError as error:
            log.warning("Background work is waiting: %s", error)
            rest = _LOOK_SECONDS
        await asyncio.sleep(rest)
