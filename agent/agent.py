"""The Python API."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Self

from ..config.allocator import release_freed_memory
from ..config.errors import InputError
from ..config.loading import load_settings
from ..config.paths import Home, StrPath
from ..features.browser.feature import WebBrowser
from ..features.calendar.feature import Calendars, Contacts
from ..features.commitments.feature import Commitments
from ..features.companion.feature import Companions
from ..features.consolidation.feature import Consolidation
from ..features.export.backups import BackupStore
from ..features.export.feature import Backups
from ..features.export.restoring import Restored, restore
from ..features.export.transfer import Transfer
from ..features.feature import Confirmation, Periodic
from ..features.ingest.feature import LifeEvents
from ..features.integrations import Integrations
from ..features.mail.feature import MailFeature
from ..features.pins.feature import Pins
from ..features.refusals import Refusals
from ..features.sandbox import SandboxFeature
from ..features.schedules.feature import Schedules
from ..features.self_modify.feature import SelfModification
from ..features.shelf.feature import Shelf
from ..features.voice import Voice
from ..memory.erasure.plans import CaptureChoice, Preview, Target
from ..nodes.events import Event, Reply, outcome_of
from ..record import old_branches
from ..record.incoming import Incoming, Submission
from ..record.old_branches import Leaving
from ..record.runs.run import Terms
from ..record.threads import MAIN
from ..record.turns import Retry
from ..tools.tool import Risk, Tool, as_tool
from .accounts import Accounts
from .background import Background
from .fork_waking import ForkWaker
from .forks import Clone, fork_agent
from .household.members import Members
from .household.sharing import SharedSpace
from .inspection import Inspection
from .messaging.channels import Channels
from .messaging.inbox import Inbox
from .periodic import run_periodically
from .wiring import feature_of, open_memory, open_parts

_HOOKS_GRACE_SECONDS = 3
_RELEASE_SECONDS = 15


class Night:
    """What happens while the owner is away, as `agent.night`."""

    def __init__(self, consolidation: Consolidation, events: LifeEvents) -> None:
        self.profile, self.journal = consolidation.profile, consolidation.journal
        self.thinking, self.events = consolidation.thinking, events
        self.run, self.think = consolidation.run, consolidation.think
        self.request_due, self.why_idle = consolidation.request_due, consolidation.why_idle


class Agent:
    """One agent and its memory. It may be used from several threads and event loops at once."""

    def __init__(self, home: Home, *, background: bool = True) -> None:
        self._held = ExitStack()
        parts = self._parts = self._held.enter_context(open_parts(home))
        context, of_type = parts.context, partial(feature_of, parts.features)
        self.memory, self.models, self.loop = context.memory, context.models, context.loop
        self.home, self.settings = self.memory.home, self.memory.settings
        self.config, self.say, self.watch = context.config, context.say, parts.feed.watch
        self.hooks, self.threads, self.runner = parts.hooks, parts.threads, parts.runner
        self.runs, self.approvals, self.features = parts.runs, parts.approvals, parts.features
        self.inbox, self.channels = of_type(Inbox), of_type(Channels)
        self.sandbox, self.changes = of_type(SandboxFeature), of_type(SelfModification).store
        self.schedules, self.shelf = of_type(Schedules), of_type(Shelf)
        self.transfer, self.backups = of_type(Transfer), of_type(Backups)
        self.background, self.inspection = of_type(Background), of_type(Inspection)
        self.integrations, self.refused = of_type(Integrations), of_type(Refusals)
        self.commitments = of_type(Commitments).book
        self.pins, self.voice = of_type(Pins), of_type(Voice)
        self.browser, self.companions = of_type(WebBrowser), of_type(Companions)
        self.calendar, self.contacts = of_type(Calendars), of_type(Contacts)
        self.mail = of_type(MailFeature)
        self.accounts = Accounts(self.home, self.features.values())
        self.night = Night(of_type(Consolidation), of_type(LifeEvents))
        self.household = of_type(SharedSpace)
        self.members = Members(self.home, partial(Agent, background=background), self.household)
        self.forks = ForkWaker(self.home, self.settings, Agent)
        self.schedules.run_due_in_forks = self.forks.run_due
        if background and not self.memory.record.is_read_only:
            tasks = [parts.worker.periodic(), self.runs.periodic(), self.forks.periodic()]
            tasks.append(Periodic(release_freed_memory, _RELEASE_SECONDS, at_start=False))
            tasks += (task for feature in self.features.values() for task in feature.periodic())
            self.loop.start(parts.worker.run_when_woken())
            self.loop.start(run_periodically(tasks))

    @classmethod
    def open(
        cls, home: StrPath | None = None, *, agent: str | None = None, background: bool = True
    ) -> Self:
        """Open a home, or the forked agent of that name in it.

        With `background` off, jobs run only when `work` is called.
        """
        return cls(Home.locate(home, agent), background=background)

    def submit(
        self,
        text: str | Incoming,
        thread: str = MAIN,
        on_event: Callable[[Event], None] | None = None,
    ) -> Submission:
        """Store a message with its files, and return. It is answered in its turn, once.

        `on_event` gets the turn's events, and must not block. If this agent is closed first, the
        next one to be opened answers.
        """
        return self.loop.launch(partial(self.inbox.receive, _incoming(text), thread, on_event))

    def ask(self, text: str | Incoming, thread: str = MAIN) -> Reply:
        """Say something, and wait for the reply."""
        return outcome_of(list(self.stream(text, thread)))

    async def aask(self, text: str | Incoming, thread: str = MAIN) -> Reply:
        return outcome_of([event async for event in self.astream(text, thread)])

    def stream(self, text: str | Incoming, thread: str = MAIN) -> Iterator[Event]:
        """The turn's events, ending with `Finished` or `Failed`. Closing it stops the turn."""
        return self.loop.iterate(partial(self.inbox.converse, _incoming(text), thread))

    def astream(self, text: str | Incoming, thread: str = MAIN) -> AsyncIterator[Event]:
        return self.loop.aiterate(partial(self.inbox.converse, _incoming(text), thread))

    def retry(
        self,
        text: str | None = None,
        thread: str = MAIN,
        at: str | None = None,
        *,
        confirmed: bool = False,
    ) -> Reply:
        """Answer the owner's message `at` (by default the last) again, edited to `text` if given.

        It and all that followed become one of `threads.branches`, once there is a new reply. If
        later messages, facts or reminders would leave, `ConfirmationNeeded` is raised unless
        `confirmed`.
        """
        return outcome_of(list(self.stream_retry(text, thread, at, confirmed=confirmed)))

    def stream_retry(
        self,
        text: str | None = None,
        thread: str = MAIN,
        at: str | None = None,
        terms: Terms | None = None,
        *,
        confirmed: bool = False,
    ) -> Iterator[Event]:
        replaces = str(at) if at else None
        again = Incoming(text or "", terms=terms or Terms(), replaces=replaces, confirmed=confirmed)
        return self.loop.iterate(partial(self.inbox.converse, again, thread, retry=Retry()))

    def preview_retry(self, thread: str = MAIN, at: str | None = None) -> Leaving:
        """What would leave with a retry of that message. Nothing is changed."""
        found = self.memory.threads.get(thread)
        message_id = self.memory.threads.resolve_message(thread, str(at)) if at else None
        with self.memory.record.write(durable=False) as db:
            return old_branches.preview_retry(db, found.id, message_id)[1]

    def add_tool(self, tool: Tool | Callable[..., object], risk: Risk = "unknown") -> None:
        """Offer the model a typed function, for as long as this agent is open."""
        self._parts.toolbox().own.append(as_tool(tool, risk=risk))

    def tools(self) -> list[Tool]:
        """All that an owner's turn may be offered."""
        self.loop.run(self.runner.prepare())
        off = self.settings.tools.off
        return [tool for tool in self._parts.toolbox().every() if tool.name not in off]

    def confirmations(self) -> list[Confirmation]:
        """The drafts that wait for the owner, such as episodes and proposals."""
        return [
            replace(each, key=f"{name}:{each.key}")
            for name, feature in self.features.items()
            for each in feature.confirmations()
        ]

    def resolve(self, key: str, accept: bool) -> str:
        """Accept or reject one of those, and say what came of it."""
        name, _, own_key = key.partition(":")
        if name not in self.features:
            raise InputError(f"Nothing waits under {key!r}.")
        return self.features[name].resolve(own_key, accept)

    def fork(self, name: str, clone: Clone = "nothing") -> Home:
        """Make another agent with its own memory and workspace. `open(agent=name)` opens it."""
        return fork_agent(self.home, name, clone, map(type, self.features.values()))

    def preview_forgetting(
        self,
        *ids: str,
        matching: str | None = None,
        entity: str | None = None,
        thread: str | None = None,
        document: str | None = None,
        keep: Sequence[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        app: str | None = None,
    ) -> Preview:
        """All that forgetting these would erase. Nothing is changed.

        `since`, `until` and `app` choose among what companions have captured.
        """
        captures = CaptureChoice(since, until, app) if since or until or app else None
        target = Target(
            [*map(str, ids)], matching, entity, thread, document, keep, captures=captures
        )
        return self._parts.eraser.preview(target)

    def forget(self, preview: Preview) -> None:
        """Erase what the preview lists, here and in clones. The text is gone when this returns."""
        self._parts.eraser.forget(preview)
        self.household.deliver()

    def work(self, seconds: float | None = None) -> None:
        """Run the jobs that are due until none is left, or for this long.

        With no time limit, it also goes on with tasks, waiting messages and cut-off turns.
        """
        if self.memory.record.is_read_only:
            return
        if seconds is None:
            self.loop.run(self.inbox.drain())
            self.loop.run(self.runs.drain())
        self.loop.run(self._parts.worker.drain(seconds))

    def close(self) -> None:
        if not self.loop.is_closed:
            self.runner.is_closing = True
            self.forks.close()
            self.members.close()
            with self._held:
                self.loop.close(self._stop)

    async def _stop(self) -> None:
        """End all that runs on the event loop, turns first."""
        await self.inbox.stop()
        await self.runs.close()
        await asyncio.to_thread(self.memory.upkeep.wait)
        self.memory.indexer.interrupt()
        await self._parts.worker.stop()
        for feature in self.features.values():
            await feature.stop()
        await self.hooks.finish(_HOOKS_GRACE_SECONDS)
        await self.models.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def _incoming(text: str | Incoming) -> Incoming:
    return text if isinstance(text, Incoming) else Incoming(text)


def restore_backup(home: Home, name: str | None = None) -> Restored:
    """Restore the backup or the copy of that name, by default the newest sound backup."""
    done = restore(BackupStore(home, load_settings(home).backup), name)
    with open_memory(home) as memory:  # Opening it finishes any erasure.
        memory.indexer.semantic.reset()
    return done
