"""The profile, consolidation, and what the agent does while the owner is away."""

from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, select

from ...config.errors import InputError, SettingsError
from ...config.limits import storable
from ...memory.background_model import has_background_model
from ...memory.erasure.erasing import Intent
from ...memory.facts import history, policy
from ...memory.facts.backlog import NIGHT_JOB
from ...memory.facts.facts import revert, wording_of
from ...memory.memory import Memory
from ...memory.status import status_of
from ...record.items import parse_id
from ...record.jobs import NotNow
from ...record.runs.run import Run
from ...record.schema import revisions
from ...tools.taint import Section
from ..feature import Confirmation, Feature, FeatureContext, JobHandler, Periodic
from . import profile
from .consolidator import Consolidator
from .journal import NightRun
from .notes import THINK_JOB, Note, Thinking
from .profile import Clause, ProfileLine
from .skills import SKILL_JOB, SkillCandidates

T = TypeVar("T")

_HEAD = "What the owner has told you about themselves, with the facts that each line rests on:"
_LOOK_SECONDS = 300


class Profile:
    """The profile as the owner handles it."""

    def __init__(self, memory: Memory, pinned: Callable[[], Collection[int]]) -> None:
        self._memory, self._record, self._pinned = memory, memory.record, pinned
        self._ceiling = memory.settings.night.profile_tokens

    def lines(self) -> list[ProfileLine]:
        with self._record.read() as db:
            return profile.standing(db)

    def line(self, line_id: str | int) -> ProfileLine:
        with self._record.read() as db:
            return _line(db, line_id)

    def history(self, line_id: str | int | None = None) -> list[ProfileLine]:
        """Every version of one line, or of all, oldest first."""
        with self._record.read() as db:
            first = None if line_id is None else _line(db, line_id).first
            return [each for each in profile.versions(db) if first in (None, each.first)]

    def add(self, fact_id: str | int, heading: str) -> ProfileLine:
        """Put one of the owner's facts in, as it is worded."""
        pinned = self._pinned()
        with self._record.write() as db:
            fact, lines = policy.holding(db, parse_id(fact_id)), profile.standing(db)
            if not fact:
                raise InputError(f"{fact_id} is not a fact that holds. See `everthread facts`.")
            if not profile.may_cite(fact):
                raise InputError(f"Fact {fact.id} is not on your own word. `remember` it first.")
            if any(fact.id in line.facts for line in lines):
                raise InputError(f"The profile already cites fact {fact.id}.")
            run_id = history.begin_run(db, "profile")
            clauses = [Clause(profile.as_clause(fact.text or ""), [fact.id])]
            line_id = profile.put(db, run_id, heading, clauses, None, tainted=not fact.is_trusted)
            self._require_room(db, lines, pinned)
            return _line(db, line_id)

    def edit(self, line_id: str | int, text: str, heading: str | None = None) -> ProfileLine:
        """Reword a line. A clause that is new becomes a fact on the owner's own word."""
        pinned, text = self._pinned(), storable(text)
        with self._record.write() as db:
            old, lines = _standing_line(db, line_id), profile.standing(db)
            heading = heading or old.heading
            if profile.worded(heading, text) == str(old):
                raise InputError(f"Line {old.id} already says that.")
            run_id = history.begin_run(db, "profile")
            kept = {each.text: each.facts for each in old.clauses}
            texts = profile.split(text)
            new = {each: self._state(db, run_id, each) for each in texts if each not in kept}
            clauses = [Clause(each, kept.get(each) or [new[each]]) for each in texts]
            # Dropped as well as replaced, so that the night does not put back what was cut.
            history.note(db, run_id, "drop", old.id)
            tainted = not old.is_trusted and not kept.keys().isdisjoint(texts)
            line = _line(
                db, profile.put(db, run_id, heading, clauses, old, tainted=tainted, edited=True)
            )
            self._require_room(db, lines, pinned)
        for fact_id in new.values():
            self._memory.publish(fact_id)
        return line

    def remove(self, line_id: str | int) -> ProfileLine:
        """Take a line out. Its facts stay, and consolidation does not put them back."""
        with self._record.write() as db:
            line = _standing_line(db, line_id)
            history.note(db, history.begin_run(db, "profile"), "drop", line.id)
            return replace(line, state="removed")

    def restore(self, line_id: str | int) -> ProfileLine:
        """Take back the removal or the edit of a line."""
        with self._record.write() as db:
            if (line := _line(db, line_id)).state != "removed":
                raise InputError(f"Line {line.id} has not been removed or edited.")
            drops = (revisions.c.action == "drop", revisions.c.fact_id == line.id)
            run_ids = db.scalars(select(revisions.c.run_id).where(*drops)).all()
            revert(db, revisions.c.run_id.in_(run_ids))
            return _line(db, line.id)

    def prompt(self) -> Section:
        if lines := self.lines():
            lines = profile.without(lines, self._pinned())
        text = profile.written(lines, self._ceiling)
        return Section.summing_up(text and f"{_HEAD}\n{text}", (each.is_trusted for each in lines))

    def _state(self, db: Connection, run_id: int, text: str) -> int:
        stated = policy.Proposal(text, "owner", datetime.now(UTC))
        return policy.apply(db, run_id, stated, wording_of(self._record, text))

    def _require_room(
        self, db: Connection, before: list[ProfileLine], pinned: Collection[int]
    ) -> None:
        """Refuse a change that has made the profile longer than its ceiling."""
        had, left = (
            profile.room(profile.without(lines, pinned), self._ceiling)
            for lines in (before, profile.standing(db))
        )
        if left < min(had, 0):
            raise InputError("The profile is full. Remove a line, or raise night.profile_tokens.")


def _line(db: Connection, line_id: str | int) -> ProfileLine:
    """The line as it reads now or, if it does not stand, as it was written."""
    wanted = parse_id(line_id)
    for line in (*profile.standing(db), *profile.versions(db)):
        if line.id == wanted:
            return line
    raise InputError(f"{line_id} is not a line of the profile. See `everthread profile`.")


def _standing_line(db: Connection, line_id: str | int) -> ProfileLine:
    if (line := _line(db, line_id)).state not in ("stands", "changed"):
        raise InputError(f"Line {line.id} is already {line.state}.")
    return line


class Consolidation(Feature):
    """Keeps the profile, and asks for the night's run and the thinking loop when they are due."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._skills = SkillCandidates(context)
        self.profile = Profile(self.memory, self._pinned)
        self.journal = Consolidator(context, self._skills, self._pinned)
        self.thinking, settings = Thinking(context), self.memory.settings
        has_model = has_background_model(settings)
        self._is_on = {
            NIGHT_JOB: has_model and settings.night.consolidate,
            SKILL_JOB: has_model and settings.night.propose_skills,
            THINK_JOB: has_model and settings.thinking.enabled,
        }

    def run(self) -> list[NightRun]:
        """Consolidate now, whatever the hour."""
        return self._now(self.journal.work)

    def why_idle(self) -> str:
        """Why a run finds nothing to do: it reads facts, and texts may still wait to be mined."""
        memory = self.memory
        waits = status_of(memory.record, memory.settings, memory.budget).what_waits
        return f"No new fact has been learned yet. {waits}" if waits else "Nothing is new."

    def think(self) -> list[Note]:
        """Run the thinking loop once now, even if it is not enabled."""
        return self._now(self.thinking.run)

    def request_due(self, now: datetime | None = None, *, wake_parked: bool = False) -> None:
        """Ask for what is due. A job that kept failing rests until the owner is back."""
        checks = {
            NIGHT_JOB: lambda: self.journal.is_due(now or datetime.now(UTC)),
            THINK_JOB: self.thinking.is_due,
        }
        for kind, is_due in checks.items():
            if self._is_on[kind] and is_due():
                queued = [job for job in self.memory.jobs.all() if job.kind == kind]
                if not queued or (wake_parked and queued[0].parked):
                    self.context.jobs.request(kind)

    def prompt(self) -> Section:
        return self.profile.prompt()

    def after_turn(self, run: Run) -> None:
        if self._is_on[SKILL_JOB]:
            self._skills.notice(run)
        self.request_due(wake_parked=True)

    def jobs(self) -> Mapping[str, JobHandler]:
        handlers: dict[str, JobHandler] = {
            NIGHT_JOB: self.journal.work,
            SKILL_JOB: self._skills.propose,
            THINK_JOB: self.thinking.run,
        }
        return {kind: handler for kind, handler in handlers.items() if self._is_on[kind]}

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self.request_due, _LOOK_SECONDS)]

    def confirmations(self) -> list[Confirmation]:
        return [
            Confirmation(
                str(each.id),
                "A new skill" if each.action == "skill" else "A change to memory",
                "\n\n".join(filter(None, [each.summary, f"Why I ask: {each.reason}.", each.words])),
            )
            for each in self.journal.pending()
        ]

    def resolve(self, key: str, accept: bool) -> str:
        self.journal.answer(key, accept=accept)
        return "Done." if accept else "Left as it is."

    def erase(self, intent: Intent) -> None:
        self._skills.erase(intent.items)

    def _pinned(self) -> set[int]:
        return {key for each in self.context.features() for key in each.facts_in_prompt()}

    def _now(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if not has_background_model(self.memory.settings):
            raise SettingsError("This needs a chat model. Run `everthread setup`.")
        try:
            return self.context.loop.run(work())
        except NotNow as why:
            raise SettingsError(f"Not today: {why}.") from None
