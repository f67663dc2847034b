"""Opens a forked agent when it has something due, so that it need not be in use to be on time."""

import logging
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Protocol

from ..config.errors import EverthreadError
from ..config.loading import load_settings
from ..config.paths import Home
from ..config.settings import Settings
from ..features.export.databases import record_stamps
from ..features.export.occupancy import forks_kept_here
from ..features.feature import Periodic
from ..features.schedules.clock import check_clock
from ..features.schedules.feature import LOOK_SECONDS, Schedules
from ..features.schedules.timetable import Timetable
from ..record import submissions
from ..record.database import has_record, open_record
from ..record.runs import ledger

log = logging.getLogger(__name__)

_HEAD_START = timedelta(seconds=30)
_READ_AGAIN = timedelta(minutes=10)


class OpenAgent(Protocol):
    """An agent, as far as waking needs it."""

    schedules: Schedules

    def __init__(self, home: Home, *, background: bool = True) -> None: ...

    def close(self) -> None: ...


class ForkWaker:
    """Opens forks that have work. Each stays open as long as the first agent."""

    def __init__(self, home: Home, settings: Settings, open_agent: type[OpenAgent]) -> None:
        self._home, self._settings, self._open_agent = home, settings, open_agent
        self._open: dict[str, OpenAgent] = {}
        # For each closed fork: how its record looked, when, and the time of its next work.
        self._seen: dict[str, tuple[object, datetime, datetime | None]] = {}
        self._lock, self._is_closed = threading.Lock(), False

    @property
    def awake(self) -> list[str]:
        return list(self._open)

    def periodic(self) -> Periodic:
        return Periodic(self.wake_due, LOOK_SECONDS)

    def wake_due(self) -> None:
        with self._lock:
            names, now = self._names(), datetime.now(UTC)
            for deleted in set(self._open).difference(names):
                self._open.pop(deleted).close()
            for name in set(names).difference(self._open):
                try:
                    if self._is_due(name, now + _HEAD_START, now):
                        self._open[name] = self._open_agent(self._home.fork(name))
                except EverthreadError as error:
                    log.warning("The reminders of the agent %s are waiting: %s", name, error)
                    self._seen[name] = record_stamps(self._home.fork(name)), now, None

    def run_due(self, now: datetime | None) -> None:
        """Fire what is due in each fork, and wait for it."""
        for name in self._names():
            with suppress(EverthreadError):  # `doctor` names a fork that cannot be opened.
                if self._is_due(name, now or datetime.now(UTC), datetime.now(UTC)):
                    with closing(self._open_agent(self._home.fork(name), background=False)) as fork:
                        fork.schedules.run_due(now)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._open:
                self._open.popitem()[1].close()

    def _names(self) -> list[str]:
        return [] if self._is_closed else forks_kept_here(self._home, self._settings)

    def _is_due(self, name: str, by: datetime, now: datetime) -> bool:
        fork = self._home.fork(name)
        stamps, seen = record_stamps(fork), self._seen.get(name)
        if not seen or seen[0] != stamps or abs(now - seen[1]) > _READ_AGAIN:
            seen = self._seen[name] = stamps, now, _next_work(fork, now)
        return seen[2] is not None and seen[2] <= by


def _next_work(fork: Home, now: datetime) -> datetime | None:
    if not has_record(fork):
        return None
    settings = load_settings(fork)
    with closing(open_record(fork, settings)) as record:
        check_clock(fork, record, settings.zone, now)
        with record.read() as db:
            # A task, a turn that was cut off, or a message that has not had its turn.
            if ledger.newest(db, 1, active=True) or submissions.waiting(db):
                return now
        standing = Timetable(record, settings.zone).all()
    return min((each.next_run for each in standing if not each.paused), default=None)
