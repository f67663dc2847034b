"""Builds an agent's parts, from the record up, and hands each the few that it needs."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from ..checkpoints.lazy import LazyCheckpoints
from ..config.errors import SettingsError
from ..config.event_loop import EventLoopThread
from ..config.live import LiveSettings
from ..config.loading import load_settings
from ..config.members import is_granted
from ..config.paths import Home
from ..config.plugins import add_plugin_folder, installed
from ..config.privacy import disable_telemetry
from ..config.settings import Settings
from ..features.abilities import Abilities
from ..features.browser.feature import WebBrowser
from ..features.calendar.feature import Calendars, Contacts
from ..features.commitments.feature import Commitments
from ..features.companion.feature import Companions
from ..features.consolidation.feature import Consolidation
from ..features.export.archive.restoring import find_export
from ..features.export.feature import Backups
from ..features.export.occupancy import occupy, readable
from ..features.export.transfer import Transfer
from ..features.feature import Feature, FeatureContext
from ..features.ingest.feature import LifeEvents
from ..features.integrations import Integrations
from ..features.mail.feature import MailFeature
from ..features.pins.feature import Pins
from ..features.refusals import Refusals
from ..features.sandbox import SandboxFeature
from ..features.schedules.feature import Schedules
from ..features.self_modify.feature import SelfModification
from ..features.shelf.feature import Shelf
from ..features.telegram_account.feature import TelegramAccount
from ..features.voice import Voice
from ..memory.background_model import LazyModels
from ..memory.memory import Memory
from ..record.runs.run import Run
from ..tools.hooks import Hooks
from ..tools.images.store import ImageStore
from ..tools.sandbox.attachments import AttachedFiles
from ..tools.sandbox.sandbox import Sandbox
from .background import Background
from .erasure import Eraser
from .feed import Feed, say
from .household.sharing import SharedSpace
from .inspection import Inspection
from .job_handlers import MemoryJobs
from .messaging.channels import Channels
from .messaging.inbox import Inbox
from .runner.approvals import Approvals
from .runner.intake import Intake
from .runner.lifecycle import TurnLifecycle
from .runner.runner import Runner
from .runner.runs import Runs
from .setting_checks import check_setting
from .threads import ThreadManager
from .worker import Worker

if TYPE_CHECKING:
    from ..nodes.services import Services
    from ..tools.toolbox import Toolbox

T = TypeVar("T")

FEATURES: dict[str, type[Feature]] = {
    "integrations": Integrations,
    "abilities": Abilities,
    "sandbox": SandboxFeature,
    "browser": WebBrowser,
    "changes": SelfModification,
    "schedules": Schedules,
    "channels": Channels,
    "pins": Pins,
    "shelf": Shelf,
    "night": Consolidation,
    "commitments": Commitments,
    "calendar": Calendars,
    "contacts": Contacts,
    "events": LifeEvents,
    "mail": MailFeature,
    "telegram_account": TelegramAccount,
    "refused": Refusals,
    "voice": Voice,
    "companion": Companions,
    "transfer": Transfer,
    "background": Background,
}


def feature_types(*, with_installed: bool = True) -> dict[str, type[Feature]]:
    """Our features, then those of the entry-point group `everthread.features`."""
    others = installed("features") if with_installed else {}
    for name, kind in others.items():
        if name in (*FEATURES, "inbox", "inspection", "household", "backups") or ":" in name:
            raise SettingsError(f"An installed feature cannot be named {name!r}.")
        if not (isinstance(kind, type) and issubclass(kind, Feature)):
            raise SettingsError(f"The installed feature {name} is no subclass of Feature.")
    # Backups come last, so that the one made after an erasure has the others' changes.
    return {**FEATURES, **others, "backups": Backups}


@dataclass(frozen=True)
class Parts:
    """What `wire` has built. Only `Agent` is given it."""

    context: FeatureContext
    features: Mapping[str, Feature]
    hooks: Hooks
    feed: Feed
    worker: Worker
    runner: Runner
    runs: Runs
    approvals: Approvals
    threads: ThreadManager
    eraser: Eraser
    toolbox: Callable[[], "Toolbox"]


@contextmanager
def open_parts(home: Home) -> Iterator[Parts]:
    """Open the home, wire its parts, and finish any erasure that was cut off."""
    disable_telemetry()
    settings = load_settings(home)
    with ExitStack() as held:
        usable = held.enter_context(readable(home))
        usable.create()
        held.enter_context(closing(occupy(usable)))
        parts = _wire(usable, settings, held)
        parts.eraser.finish_interrupted()
        if home.is_read_only:
            memory = parts.context.memory
            memory.personalities.all()  # Takes in any edit while that is still possible.
            memory.record.refuse_writes(f"{home.root} is read-only, so nothing was changed.")
        yield parts


def _wire(home: Home, settings: Settings, held: ExitStack) -> Parts:
    add_plugin_folder(home.install.plugins)
    has_plugins = is_granted(home, "plugins")
    # Before the record opens, since they declare their tables.
    kinds = feature_types(with_installed=has_plugins)
    hooks, feed, config = Hooks(settings.hooks), Feed(), LiveSettings(home, settings, check_setting)
    memory = held.enter_context(closing(Memory(home, settings, find_export)))
    record, url = memory.record, settings.database_url
    checkpoints = LazyCheckpoints(url.get_secret_value() if url else home.checkpoints)
    held.callback(checkpoints.close)
    loop = held.enter_context(closing(EventLoopThread()))
    models, worker = LazyModels(settings, memory.usage), Worker(memory)
    features: dict[str, Feature] = {}
    eraser = Eraser(memory, checkpoints, features.values(), worker, _open_eraser)

    # What only a turn needs is built late, so that `recall` and `import` start quickly.
    @_once
    def toolbox() -> "Toolbox":
        from ..tools.toolbox import Toolbox

        sources = [feature.tools for feature in features.values()]
        return Toolbox(settings, sources, with_installed=has_plugins)

    @_once
    def services() -> "Services":
        from ..nodes.services import Services
        from .runner.tool_host import ToolHost

        listen = inbox.next_from_owner
        host = partial(ToolHost, memory, hooks, runner, runs, listen, eraser.preview, eraser.forget)
        return Services(
            memory,
            models.load(),
            hooks,
            worker.wake,
            toolbox(),
            host,
            lambda: (feature.prompt() for feature in features.values()),
            after_turn,
        )

    async def before_turn() -> None:
        for feature in features.values():
            await feature.before_turn()

    def after_turn(run: Run) -> None:
        for feature in features.values():
            feature.after_turn(run)

    images = ImageStore(home.attachments, record)
    intake = Intake(record, config.current, models, images.keep, memory.usage, AttachedFiles(home))
    lifecycle = TurnLifecycle(memory, services, checkpoints, worker.request)
    runner = Runner(settings, record, hooks, feed, intake, lifecycle, before_turn)
    runs = Runs(record, loop, runner)
    inbox = Inbox(memory, feed, intake, runner, runs)

    context = FeatureContext(
        memory=memory,
        models=models,
        jobs=worker,
        loop=loop,
        sandbox=Sandbox(home, settings.sandbox, str(memory.zone)),
        config=config,
        say=partial(say, memory, feed),
        offer=lambda *offered: feature_of(features, Schedules).offer(*offered),
        submit=inbox.converse,
        preview_erasure=eraser.preview,
        open_memory=open_memory,
        features=features.values,
    )
    features |= {"inbox": inbox, "inspection": Inspection(memory, runner, checkpoints)}
    features["household"] = SharedSpace(context, eraser, _open_shared_space)
    features |= {name: kind(context) for name, kind in kinds.items()}
    memory_jobs = MemoryJobs(context, hooks, feature_of(features, Commitments))
    for source in (memory_jobs, *features.values()):
        worker.add_handlers(source.jobs())

    approvals = Approvals(record, loop, runner, runs)
    threads = ThreadManager(memory, loop, inbox, runner, runs, eraser.after_erase)
    return Parts(
        context, features, hooks, feed, worker, runner, runs, approvals, threads, eraser, toolbox
    )


def feature_of(features: Mapping[str, Feature], kind: type[T]) -> T:
    """The first of them that is of this type."""
    return next(each for each in features.values() if isinstance(each, kind))


@contextmanager
def open_memory(home: Home) -> Iterator[Memory]:
    with open_parts(home) as parts:
        yield parts.context.memory


@contextmanager
def _open_eraser(home: Home) -> Iterator[Eraser]:
    with open_parts(home) as parts:
        yield parts.eraser


@contextmanager
def _open_shared_space(home: Home) -> Iterator[SharedSpace]:
    with open_parts(home) as parts:
        yield feature_of(parts.features, SharedSpace)


def _once(build: Callable[[], T]) -> Callable[[], T]:
    """Build it on the first call, whichever threads make that."""
    lock, cached = threading.Lock(), cache(build)

    def get() -> T:
        with lock:
            return cached()

    return get
