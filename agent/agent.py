"""The Python API."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Self

from ..config.errors import InputError
from ..config.loading import load_settings
from ..config.paths import Home, StrPath
from ..features.export.backups import BackupStore
from ..features.export.restoring import Restored, restore
from ..features.feature import Confirmation
from ..memory.erasure.plans import Preview, Target
from ..nodes.events import Event, Reply, outcome_of
from ..record import old_branches
from ..record.incoming import Incoming, Submission
from ..record.old_branches import Leaving
from ..record.runs.run import Terms
from ..record.threads import MAIN
from ..record.turns import Retry
from ..tools.tool import Risk, Tool
from .core import Core
from .fork_waking import ForkWaker
from .forks import Clone, fork_agent
from .periodic import run_periodically


class Agent:
    """One agent and its memory. It may be used from several threads and event loops at once."""

    def __init__(self, home: Home, *, background: bool = True) -> None:
        self._core = Core(home)
        self.loop, self.models = self._core.loop, self._core.models
        self.home, self.settings = self._core.home, self._core.settings
        self.memory, self.hooks = self._core.memory, self._core.hooks
        self.threads = self._core.threads
        self.inbox, self.runner = self._core.inbox, self._core.runner
        self.runs, self.approvals = self._core.runs, self._core.approvals
        self.say, self.watch = self._core.say, self._core.feed.watch
        features = self.features = self._core.features
        self.config, self.integrations = self._core.config, features["integrations"]
        self.sandbox, self.changes = features["sandbox"], features["changes"].store
        self.schedules, self.channels = features["schedules"], features["channels"]
        self.shelf, self.night = features["shelf"], features["night"]
        self.transfer, self.backups = features["transfer"], features["backups"]
        self.background, self.inspection = features["background"], self._core.inspection
        self.forks = ForkWaker(
            self.home, self.settings, lambda home, on: Agent(home, background=on)
        )
        self.schedules.run_due_in_forks = self.forks.run_due
        self.outside, self.night.events = self.integrations, features["events"]
        self.sandbox.changes, self.schedules.forks = self.changes, self.forks
        self.outside.settings, self.outside.settings_text = self.config.current, self.config.text
        self.outside.set_setting = self.config.set
        if background and not self._core.is_read_only:
            self.loop.start(self._core.worker.run_when_woken())
            tasks = [self._core.worker.periodic(), self.runs.periodic(), self.forks.periodic()]
            tasks += (task for feature in self._core.parts for task in feature.periodic())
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
        self._core.toolbox.own.append(tool if isinstance(tool, Tool) else Tool.of(tool, risk=risk))

    def tools(self) -> list[Tool]:
        """All that an owner's turn may be offered."""
        for part in self._core.parts:
            self.loop.run(part.before_turn())
        off = self.settings.tools.off
        return [tool for tool in self._core.toolbox.every() if tool.name not in off]

    def confirmations(self) -> list[Confirmation]:
        """The drafts that wait for the owner, such as episodes and proposals."""
        return [
            replace(each, key=f"{name}:{each.key}")
            for name, feature in self.features.items()
            for each in feature.confirmations()
        ]

    def settle(self, key: str, accept: bool) -> str:
        """Accept or reject one of those, and say what came of it."""
        name, _, own_key = key.partition(":")
        if name not in self.features:
            raise InputError(f"Nothing waits under {key!r}.")
        return self.features[name].resolve(own_key, accept)

    def fork(self, name: str, clone: Clone = "nothing") -> Home:
        """Make another agent with its own memory and workspace. `open(agent=name)` opens it."""
        return fork_agent(self.home, name, clone)

    def preview_forgetting(
        self,
        *ids: str,
        matching: str | None = None,
        entity: str | None = None,
        thread: str | None = None,
        document: str | None = None,
        keep: Sequence[str] = (),
    ) -> Preview:
        """All that forgetting these would erase. Nothing is changed."""
        target = Target([*map(str, ids)], matching, entity, thread, document, keep)
        return self._core.eraser.preview(target)

    def forget(self, preview: Preview) -> None:
        """Erase what the preview lists, here and in clones. The text is gone when this returns."""
        self._core.eraser.forget(preview)

    def work(self, seconds: float | None = None) -> None:
        """Run the jobs that are due until none is left, or for this long.

        With no time limit, it also goes on with tasks, waiting messages and cut-off turns.
        """
        if self._core.is_read_only:
            return
        if seconds is None:
            self.loop.run(self.inbox.drain())
            self.loop.run(self.runs.drain())
        self.loop.run(self._core.worker.drain(seconds))

    def close(self) -> None:
        if not self.loop.is_closed:
            self.runner.is_closing = True
            self.forks.close()
            self.loop.close(self._core.stop)
            self._core.close()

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
    with closing(Core(home)) as core:  # Opening it finishes any erasure.
        core.memory.indexer.semantic.reset()
    return done
