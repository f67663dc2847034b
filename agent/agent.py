"""The Python API."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from typing import Self

from ..config.errors import EverthreadError
from ..config.paths import Home, StrPath
from ..memory.erasure.plans import Preview, Target
from ..memory.threads import MAIN, Thread
from ..memory.turns import Retry, checked_message
from ..nodes.events import Event, Failed, Finished, Reply
from . import forgetting
from .core import Core
from .forks import Clone, fork_agent
from .threads import ThreadManager


class Agent:
    """One agent and its memory. It may be used from several threads and event loops at once."""

    def __init__(self, home: Home, *, background: bool = True) -> None:
        self._core = Core(home)
        self._loop = self._core.loop
        self._arrivals = asyncio.Lock()
        self.home, self.settings = home, self._core.settings
        self.memory, self.hooks = self._core.memory, self._core.hooks
        self.threads = ThreadManager(self._core, self._loop)
        self.outside = self._core.outside
        self.sandbox = self._core.sandbox
        self.schedules = self._core.schedules
        self.shelf = self._core.shelf
        self.night = self._core.night
        self.transfer = self._core.transfer
        if background:
            self._loop.start(self._core.worker.run_forever())
            for part in self._core.parts:
                self._loop.start(part.attend())

    @classmethod
    def open(
        cls, home: StrPath | None = None, *, agent: str | None = None, background: bool = True
    ) -> Self:
        """Open a home, or the forked agent of that name in it.

        With `background` off, jobs run only when `work` is called.
        """
        return cls(Home.locate(home, agent), background=background)

    def ask(self, text: str, thread: str = MAIN) -> Reply:
        """Say something, and wait for the reply."""
        return _outcome(list(self.stream(text, thread)))

    async def aask(self, text: str, thread: str = MAIN) -> Reply:
        return _outcome([event async for event in self.astream(text, thread)])

    def stream(self, text: str, thread: str = MAIN) -> Iterator[Event]:
        """The turn's events, ending with `Finished` or `Failed`. Closing it stops the turn."""
        return self._loop.iterate(partial(self._turn, thread, text, False, None))

    def astream(self, text: str, thread: str = MAIN) -> AsyncIterator[Event]:
        return self._loop.aiterate(partial(self._turn, thread, text, False, None))

    def retry(self, text: str | None = None, thread: str = MAIN, at: str | None = None) -> Reply:
        """Answer the owner's message `at` (by default the last) again, edited to `text` if given.

        All that followed it leaves the thread and recall. To keep that, fork the thread first.
        """
        return _outcome(list(self.stream_retry(text, thread, at)))

    def stream_retry(
        self, text: str | None = None, thread: str = MAIN, at: str | None = None
    ) -> Iterator[Event]:
        return self._loop.iterate(partial(self._turn, thread, text, True, at))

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
        return forgetting.preview(self._core, target)

    def forget(self, preview: Preview) -> None:
        """Erase what the preview lists, here and in clones. The text is gone when this returns."""
        forgetting.forget(self._core, preview)

    def work(self, seconds: float | None = None) -> None:
        """Run the jobs that are due until none is left, or for this long."""
        self._loop.run(self._core.worker.drain(seconds))

    def close(self) -> None:
        if not self._loop.is_closed:
            self._loop.close(self._core.stop)
            self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _turn(
        self,
        name: str,
        text: str | None,
        again: bool,
        at: str | None,
        emit: Callable[[Event], None],
    ) -> None:
        try:
            text = None if again and text is None else checked_message(text or "")
            # One at a time, so that messages join the thread's queue in the order they came.
            async with self._arrivals:
                turns = await self._core.turns()
                thread, retry = await asyncio.to_thread(self._address, name, again, at)
            async with self._core.holding(thread.id):
                await turns.run(thread, text, emit, retry)
        except EverthreadError as error:
            emit(Failed(error))

    def _address(self, name: str, again: bool, at: str | None) -> tuple[Thread, Retry | None]:
        threads = self.memory.threads
        if not again:
            return threads.ensure(name), None
        return threads.get(name), Retry(threads.resolve_message(name, str(at)) if at else None)


def _outcome(events: list[Event]) -> Reply:
    last = events[-1]
    if isinstance(last, Failed):
        raise last.error
    assert isinstance(last, Finished)
    return last.reply
