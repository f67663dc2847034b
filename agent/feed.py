"""Shows every turn in this process to whoever watches, such as the dashboard."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..memory.memory import Memory
from ..nodes.events import Event, Said, Step
from ..record import threads, turns
from ..record.details import MessageDetail
from ..record.incoming import Submission
from ..record.items import TRUSTED_ORIGINS, Origin, any_untrusted, load_item, load_items
from ..record.messages import Message, file_names
from ..record.runs.run import TO_OWNER, Run
from ..record.threads import MAIN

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


def say(
    memory: Memory,
    feed: Feed,
    text: str,
    thread: str = MAIN,
    channel: str = TO_OWNER,
    files: Sequence[Path] = (),
    key: str | None = None,
    *,
    origin: Origin = "agent",
    derived_from: Sequence[int] = (),
    quiet: bool = False,
) -> Message:
    """Store a message of the agent's outside any turn, once for each `key`.

    It is untrusted if `origin` is neither the agent nor the owner, or if a source of it is.
    """
    record, names = memory.record, file_names(files, memory.home.root)
    with record.read() as db:
        sources = load_items(db, derived_from).values()
    tainted = origin not in TRUSTED_ORIGINS or any_untrusted(sources)
    said = turns.from_agent(turns.checked_message(text), tainted=tainted)
    said.import_key = record.keyed_hash("said", key) if key else None
    said.derived_from = derived_from
    said.detail = MessageDetail(channel=channel, files=names, quiet=quiet)
    thread_id = memory.threads.ensure(thread).id
    with record.write() as db:
        known = turns.keyed(db, said.import_key)
        item = known or load_item(db, threads.append(db, thread_id, [said])[0])
    (message,) = memory.messages([item])
    if not known:
        feed.send(Update(message.thread, None, channel, Said(message)))
    return message
