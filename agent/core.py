"""Wires an agent's parts together. It runs on whichever event loop calls it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ..checkpoints.lazy import LazyCheckpoints
from ..config.event_loop import EventLoopThread
from ..config.live import LiveSettings
from ..config.loading import load_settings
from ..config.paths import Home
from ..config.plugins import add_plugin_folder
from ..config.privacy import disable_telemetry
from ..features.background import Background
from ..features.consolidation.feature import Consolidation
from ..features.export.feature import Backups
from ..features.export.occupancy import occupy
from ..features.export.read_only import readable
from ..features.export.transfer import Transfer
from ..features.feature import Feature, FeatureContext
from ..features.ingest.feature import LifeEvents
from ..features.integrations import Integrations
from ..features.sandbox import SandboxFeature
from ..features.schedules.feature import Schedules
from ..features.self_modify.feature import SelfModification
from ..features.shelf.feature import Shelf
from ..memory.background_model import LazyModels
from ..memory.memory import Memory
from ..nodes.events import Said
from ..record import threads, turns
from ..record.items import TRUSTED_ORIGINS, Origin, any_untrusted, load_item, load_items
from ..record.leases import Lease
from ..record.messages import Message, file_names
from ..record.threads import MAIN
from ..tools.hooks import Hooks
from ..tools.sandbox.sandbox import Sandbox
from .erasure import Eraser
from .feed import Feed, Update
from .inspection import Inspection
from .job_handlers import MemoryJobs
from .messaging.channels import Channels
from .messaging.inbox import Inbox
from .runner.approvals import Approvals
from .runner.conversation import Conversation
from .runner.runs import Runs
from .worker import Worker

if TYPE_CHECKING:
    from ..checkpoints.store import Checkpoints
    from ..tools.toolbox import Toolbox
    from .runner.turns import Turns

_HOOKS_GRACE_SECONDS = 3

FEATURES: dict[str, type[Feature]] = {
    "integrations": Integrations,
    "sandbox": SandboxFeature,
    "changes": SelfModification,
    "schedules": Schedules,
    "channels": Channels,
    "shelf": Shelf,
    "night": Consolidation,
    "events": LifeEvents,
    "transfer": Transfer,
    "background": Background,
    "backups": Backups,
}
PARTS = (Inbox, *FEATURES.values())


class Core:
    def __init__(self, home: Home) -> None:
        disable_telemetry()
        self.settings, self.is_read_only = load_settings(home), home.is_read_only
        self._held = ExitStack()
        try:
            self.home = self._held.enter_context(readable(home))
            self.home.create()
            self._held.enter_context(closing(occupy(self.home)))
            self._wire(self.home)
        except BaseException:
            self._held.close()
            raise
        if self.is_read_only:
            self.memory.personalities.all()  # Takes in any edit while that is still possible.
            self.memory.record.refuse_writes(f"{home.root} is read-only, so nothing was changed.")

    def _wire(self, home: Home) -> None:
        add_plugin_folder((home.parent or home).plugins)
        self.hooks = Hooks(self.settings.hooks)
        self.memory = self._held.enter_context(closing(Memory(home, self.settings)))
        self.models = LazyModels(self.settings, self.memory.usage)
        url = self.settings.database_url
        self._checkpoints = LazyCheckpoints(url.get_secret_value() if url else home.checkpoints)
        self.worker, self.config = Worker(self.memory), LiveSettings(home, self.settings)
        self.request = self.worker.request
        self.loop = EventLoopThread()
        self._held.callback(
            lambda: self.loop.is_closed or self.loop.close(lambda: asyncio.sleep(0))
        )
        self.context = FeatureContext(
            self.memory,
            self.models,
            self.worker,
            self.loop,
            Sandbox(home, self.settings.sandbox, str(self.memory.zone)),
            self.config,
            self.say,
            lambda *offered: self.features["schedules"].offer(*offered),
            lambda *sent: self.converse(*sent),
            lambda target: self.eraser.preview(target),
            _open_memory,
            lambda: self.parts,
        )
        self.feed, self.conversation = Feed(), Conversation(self)
        self.runs, self.approvals = Runs(self), Approvals(self)
        self.inbox, self.inspection = Inbox(self), Inspection(self)
        self.converse = self.inbox.converse
        self.inbox.preview_erasure = self.inbox.preview_forgetting
        for each in (self.inbox, self.inspection):
            each.after_erase = each.tidy_up
        self.features: dict[str, Any] = {
            name: kind(self.context) for name, kind in FEATURES.items()
        }
        self.parts = [self.inbox, self.inspection, *self.features.values()]
        self.outside = self.features["integrations"]
        self.worker.handlers |= MemoryJobs(self.context, self.hooks).jobs()
        for part in self.parts:
            self.worker.handlers |= part.jobs()
        self.eraser = Eraser(self.memory, self._checkpoints, self.parts, self.worker, _open_eraser)
        self._building = threading.RLock()
        self.is_closing = False
        self._turns: Turns | None = None
        self._queues: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self.eraser.finish_interrupted()

    @cached_property
    def toolbox(self) -> "Toolbox":
        from ..tools.toolbox import Toolbox

        return Toolbox(self.settings, [part.tools for part in self.parts])

    # LangGraph and the model client take seconds to import, and recall and import need neither.

    def checkpoints(self) -> "Checkpoints":
        return self._checkpoints.load()

    def say(
        self,
        text: str,
        thread: str = MAIN,
        channel: str = "",
        files: Sequence[Path] = (),
        key: str | None = None,
        *,
        origin: Origin = "agent",
        derived_from: Sequence[int] = (),
    ) -> Message:
        """Store a message of the agent's outside any turn, once for each `key`.

        It is untrusted if `origin` is neither the agent nor the owner, or if a source of it is.
        """
        record, names = self.memory.record, file_names(files, self.home.root)
        with record.read() as db:
            sources = load_items(db, derived_from).values()
        tainted = origin not in TRUSTED_ORIGINS or any_untrusted(sources)
        said = turns.from_agent(
            turns.checked_message(text), channel=channel, files=names, tainted=tainted
        )
        said.import_key = record.keyed_hash("said", key) if key else None
        said.derived_from = derived_from
        thread_id = self.memory.threads.ensure(thread).id
        with record.write() as db:
            known = turns.keyed(db, said.import_key)
            item = known or load_item(db, threads.append(db, thread_id, [said])[0])
        (message,) = self.memory.messages([item])
        if not known:
            self.feed.send(Update(message.thread, None, channel, Said(message)))
        return message

    async def turns(self) -> "Turns":
        return self._turns or await asyncio.to_thread(self._build_turns)

    def _build_turns(self) -> "Turns":
        with self._building:
            from .runner.turns import Turns

            self._turns = self._turns or Turns(self)
            return self._turns

    @asynccontextmanager
    async def holding(self, thread_id: int) -> AsyncIterator[None]:
        """Have the thread to oneself: in order of arrival here, by lease across processes."""
        queue = self._queues.setdefault(thread_id, asyncio.Lock())
        async with queue, Lease(self.memory.record, f"thread {thread_id}").held():
            yield

    async def stop(self) -> None:
        """End all that runs on the event loop."""
        await self.inbox.stop()
        await self.runs.settle()
        await asyncio.to_thread(self.memory.upkeep.wait)
        self.memory.indexer.interrupt()
        await self.worker.stop()
        for part in self.parts:
            await part.stop()
        await self.hooks.finish(_HOOKS_GRACE_SECONDS)
        await self.models.close()

    def close(self) -> None:
        self._checkpoints.close()
        self._held.close()


@contextmanager
def _open_memory(home: Home) -> Iterator[Memory]:
    with closing(Core(home)) as core:
        yield core.memory


@contextmanager
def _open_eraser(home: Home) -> Iterator[Eraser]:
    with closing(Core(home)) as core:
        yield core.eraser
