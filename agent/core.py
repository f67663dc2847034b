"""Wires an agent's parts together. It runs on whichever event loop calls it."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checkpoints.lazy import LazyCheckpoints
from ..config.event_loop import EventLoopThread
from ..config.live import LiveSettings
from ..config.loading import load_settings
from ..config.paths import Home
from ..config.plugins import add_plugin_folder
from ..config.privacy import disable_telemetry
from ..features.consolidation.feature import Consolidation
from ..features.export.archive.restoring import find_export
from ..features.export.feature import Backups
from ..features.export.occupancy import occupy, readable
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
from ..record.messages import Message, file_names
from ..record.runs.run import Run
from ..record.threads import MAIN
from ..tools.hooks import Hooks
from ..tools.images.store import ImageStore
from ..tools.sandbox.sandbox import Sandbox
from .background import Background
from .erasure import Eraser
from .feed import Feed, Update
from .inspection import Inspection
from .job_handlers import MemoryJobs
from .messaging.channels import Channels
from .messaging.inbox import Inbox
from .runner.approvals import Approvals
from .runner.attachments import AttachmentReader
from .runner.intake import Intake
from .runner.lifecycle import TurnLifecycle
from .runner.runner import Runner
from .runner.runs import Runs
from .threads import ThreadManager
from .worker import Worker

if TYPE_CHECKING:
    from ..nodes.services import Services
    from ..tools.toolbox import Toolbox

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
        self.memory = self._held.enter_context(closing(Memory(home, self.settings, find_export)))
        self.models = LazyModels(self.settings, self.memory.usage)
        url = self.settings.database_url
        self._checkpoints = LazyCheckpoints(url.get_secret_value() if url else home.checkpoints)
        self.worker, self.config = Worker(self.memory), LiveSettings(home, self.settings)
        self.loop = EventLoopThread()
        self._held.callback(self.loop.close)
        self.context = FeatureContext(
            self.memory,
            self.models,
            self.worker,
            self.loop,
            Sandbox(home, self.settings.sandbox, str(self.memory.zone)),
            self.config,
            self.say,
            lambda *offered: self.features["schedules"].offer(*offered),
            lambda *sent: self.inbox.converse(*sent),
            lambda target: self.eraser.preview(target),
            _open_memory,
            lambda: self.parts,
        )
        self.feed, record = Feed(), self.memory.record
        album = ImageStore(home.attachments, record)
        attachments = AttachmentReader(
            self.config.current, self.models, album.keep, self.memory.usage
        )
        intake = Intake(record, attachments)
        lifecycle = TurnLifecycle(
            self.memory, self.services, self._checkpoints, self.worker.request
        )
        self.runner = Runner(
            self.settings, record, self.hooks, self.feed, intake, lifecycle, self._before_turn
        )
        self.runs = Runs(record, self.loop, self.runner)
        self.approvals = Approvals(record, self.loop, self.runner, self.runs)
        self.inbox = Inbox(self.memory, self.feed, intake, self.runner, self.runs)
        self.inspection = Inspection(self.memory, self.runner, self._checkpoints)
        self.features: dict[str, Any] = {
            name: kind(self.context) for name, kind in FEATURES.items()
        }
        self.parts = [self.inbox, self.inspection, *self.features.values()]
        self.worker.handlers |= MemoryJobs(self.context, self.hooks).jobs()
        for part in self.parts:
            self.worker.handlers |= part.jobs()
        self.eraser = Eraser(self.memory, self._checkpoints, self.parts, self.worker, _open_eraser)
        self.threads = ThreadManager(
            self.memory, self.loop, self.inbox, self.runner, self.runs, self.eraser.after_erase
        )
        self._building = threading.Lock()
        self._services: Services | None = None
        self.eraser.finish_interrupted()

    @cached_property
    def toolbox(self) -> "Toolbox":
        from ..tools.toolbox import Toolbox

        return Toolbox(self.settings, [part.tools for part in self.parts])

    def services(self) -> "Services":
        """What nodes work with. It is built late, since recall and import do not need it."""
        with self._building:
            self._services = self._services or self._build_services()
            return self._services

    def _build_services(self) -> "Services":
        from ..nodes.services import Services
        from .runner.tool_host import HostParts, ToolHost

        parts = HostParts(
            self.memory,
            self.hooks,
            self.runner,
            self.runs,
            self.inbox.next_from_owner,
            self.eraser.preview,
            self.eraser.forget,
        )
        return Services(
            self.memory,
            self.models.load(),
            self.hooks,
            self.worker.wake,
            self.toolbox,
            partial(ToolHost, parts),
            lambda: (part.prompt() for part in self.parts),
            self._after_turn,
        )

    async def _before_turn(self) -> None:
        for part in self.parts:
            await part.before_turn()

    def _after_turn(self, run: Run) -> None:
        for part in self.parts:
            part.after_turn(run)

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

    async def stop(self) -> None:
        """End all that runs on the event loop."""
        await self.inbox.stop()
        await self.runs.close()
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
