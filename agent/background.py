"""Unattended work as the owner handles it: how far memory has got, and the daily budget."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from ..config.errors import EverthreadError, InputError
from ..config.health import Check
from ..config.paths import Home
from ..config.settings import Settings
from ..features.commitments.feature import COMMITMENTS_JOB
from ..features.feature import Confirmation, Feature, FeatureContext, Periodic
from ..features.shelf.topics.slicer import SLICE_JOB
from ..memory import status
from ..memory.background_model import has_background_model
from ..memory.facts.backlog import BACKLOG_JOB, EXTRACT_JOB, NIGHT_JOB
from ..memory.facts.portraits import PORTRAITS_JOB
from ..memory.observations.keeper import REBUILD_JOB
from ..memory.observations.writers import OBSERVE_JOB
from ..memory.status import MemoryStatus
from ..record.database import get_property, has_record, open_record, set_property
from ..record.items import parse_id
from ..record.runs.run import Run
from ..record.spending.budget import Budget, BudgetStatus

_LOOK_SECONDS = 5.0
_OFFER = "budget_offer"
_NOTICE = (
    "{reason} Work that meets it waits until midnight, and nothing is lost. Our talk and your "
    "reminders go on as usual. To go on now, accept the request to allow more, or run "
    "`everthread budget --more`."
)
_HARD_NOTICE = (
    "{reason} I can answer again after midnight, and your reminders go on as usual. The owner of "
    "this install can raise the budget, and with a key of your own it does not apply."
)
# The other readers take a text up again when they next come across it.
_JOB_OF_READER = {
    EXTRACT_JOB: BACKLOG_JOB,
    OBSERVE_JOB: REBUILD_JOB,
    PORTRAITS_JOB: PORTRAITS_JOB,
    NIGHT_JOB: NIGHT_JOB,
    COMMITMENTS_JOB: COMMITMENTS_JOB,
}


class Background(Feature):
    """Shows and steers unattended work, as `agent.background`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._budget = self.memory.budget
        self._budget.on_reached = self._tell_owner
        with suppress(EverthreadError):  # A home that cannot be written must still open.
            self._budget.resume_work()

    def status(self) -> MemoryStatus:
        """Whether memory is behind and why, and the texts that were set aside."""
        return status.status_of(self.memory.record, self.memory.settings, self._budget)

    def retry(self, *ids: str | int) -> None:
        """Have these texts that were set aside read again. With no ids, all of them."""
        with self.memory.record.write() as db:
            released = status.release(db, [parse_id(each) for each in ids] or None)
        for reader, thread_id in set(released):
            if reader in _JOB_OF_READER:
                self.context.jobs.request(_JOB_OF_READER[reader])
            elif reader == SLICE_JOB and thread_id:
                self.context.jobs.request(SLICE_JOB, thread=thread_id)

    def budget(self) -> BudgetStatus:
        """What unattended work has spent today, in all of the owner's agents."""
        return self._budget.status()

    def allow_more(self) -> BudgetStatus:
        """Allow another day's budget today. Work that waits for it goes on."""
        self._budget.extend()
        self.context.jobs.wake()
        return self.budget()

    def after_turn(self, run: Run) -> None:
        self.memory.jobs.resume("model")  # It has just answered.

    def periodic(self) -> Iterable[Periodic]:
        # More may have been allowed in another process, or through another agent.
        return [Periodic(self._budget.resume_work, _LOOK_SECONDS)]

    def confirmations(self) -> list[Confirmation]:
        with self.memory.record.read() as db:
            offer = get_property(db, _OFFER)
        if not (offer and self.budget().reached):
            return []
        text = "Waiting work goes on now, and may spend as much again today."
        return [Confirmation(offer, "Allow more unattended work today?", text)]

    def resolve(self, key: str, accept: bool) -> str:
        if all(each.key != key for each in self.confirmations()):
            raise InputError(f"Nothing waits under {key!r}.")
        with self.memory.record.write() as db:
            set_property(db, _OFFER, "")
        if accept:
            self.allow_more()
        return "The waiting work goes on." if accept else "It waits until midnight."

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        if not (has_background_model(settings) and has_record(home)):
            return
        # The record's own check tells of one that cannot be read.
        with suppress(EverthreadError), closing(open_record(home, read_only=True)) as record:
            with closing(Budget(home, settings, record, read_only=True)) as budget:
                today, memory = budget.status(), status.status_of(record, settings, budget)
            yield from _memory_checks(memory)
            if today.reached:
                yield Check("budget", "note", f"{today.reached} See `everthread budget`.")
            else:
                yield Check("budget", "ok", str(today))

    def _tell_owner(self, reason: str) -> None:
        if self._budget.is_hard:
            self.context.say(_HARD_NOTICE.format(reason=reason))
            return
        notice = self.context.say(_NOTICE.format(reason=reason))
        with self.memory.record.write() as db:
            set_property(db, _OFFER, notice.id)


def _memory_checks(memory: MemoryStatus) -> Iterator[Check]:
    if any(delay.is_fault for delay in memory.delays):
        yield Check("memory", "fault", str(memory))
    else:
        yield Check("memory", "note" if memory.is_behind else "ok", str(memory))
    if aside := [*dict.fromkeys(f"#{each.id}" for each in memory.set_aside)]:
        named = ", ".join(aside[:5]) + (f" and {len(aside) - 5:,} more" if aside[5:] else "")
        advice = "`everthread jobs status` says why, and `jobs retry` tries again"
        yield Check("set aside", "note", f"the model could not read {named}. {advice}.")
