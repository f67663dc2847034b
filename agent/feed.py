"""Shows every turn in this process to whoever watches, such as the dashboard."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ..nodes.events import Event, Step
from ..record.incoming import Submission
from ..record.runs.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Update:
    """An event, with the turn or thread that it belongs to."""

    thread: str
    run_id: int | None
    channel: str
    event: Event | Step
    is_task: bool = False
    refused: Submission | None = None
    """With `Failed`: the message that was dropped before its turn began, as by a hook's veto."""


Watcher = Callable[[Update], object]


class Feed:
    """Passes each update to every watcher."""

    def __init__(self) -> None:
        self._watchers: dict[object, tuple[Watcher, bool]] = {}

    @property
    def wants_steps(self) -> bool:
        return any(steps for _, steps in list(self._watchers.values()))

    def watch(self, watcher: Watcher, *, steps: bool = False) -> Callable[[], object]:
        """Add a watcher, which must not block. Returns a function that removes it."""
        self._watchers[key := object()] = (watcher, steps)
        return lambda: self._watchers.pop(key, None)

    def publish(self, run: Run, event: Event | Step) -> None:
        self.send(Update(run.thread, run.id, run.terms.channel, event, run.is_task))

    def send(self, update: Update) -> None:
        for watcher, steps in list(self._watchers.values()):
            try:
                if steps or not isinstance(update.event, Step):
                    watcher(update)
            except Exception:
                log.exception("A watcher failed.")
