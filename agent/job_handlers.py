"""What each kind of job does."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from ..memory.background_model import has_background_model
from ..memory.entities.judging import JUDGE_JOB
from ..memory.erasure.erasing import COMPACT_JOB
from ..memory.facts.backlog import BACKLOG_JOB, EXTRACT_JOB
from ..memory.facts.portraits import PORTRAITS_JOB, rewrite, stale_subjects
from ..memory.index.indexer import INDEX_JOB
from ..memory.observations.keeper import REBUILD_JOB
from ..memory.observations.reading import OBSERVE_JOB, REFLECT_JOB
from ..memory.upkeep import ENTITIES_JOB
from ..record.jobs import NotNow
from ..tools.hooks import HookCall
from .extracting import mine_backlog, mine_talk
from .worker import Handler

if TYPE_CHECKING:
    from .core import Core

IDLE_JOB = "idle"


class JobHandlers:
    def __init__(self, core: "Core") -> None:
        self._core, self._memory = core, core.memory

    def handlers(self) -> dict[str, Handler]:
        """A job with no handler here waits for a process that has one, such as one with a model."""
        handlers: dict[str, Handler] = {
            INDEX_JOB: self.index,
            ENTITIES_JOB: self.find_entities,
            COMPACT_JOB: self.compact,
            IDLE_JOB: self.idle,
        }
        settings = self._core.settings
        if has_background_model(settings):
            handlers |= {
                OBSERVE_JOB: self.observe,
                REFLECT_JOB: self.reflect,
                REBUILD_JOB: self.rebuild,
            }
        if self._memory.extracts:
            handlers |= {
                EXTRACT_JOB: self.extract,
                BACKLOG_JOB: self.backlog,
                JUDGE_JOB: self.judge,
                PORTRAITS_JOB: self.portraits,
            }
        return handlers

    async def index(self) -> None:
        await _take(self._memory.indexer.steps())

    async def find_entities(self) -> None:
        await _take(self._memory.entities.steps())

    async def compact(self) -> None:
        """Chroma keeps the bytes of deleted vectors, so it is built again without them."""
        if not await asyncio.to_thread(self._memory.indexer.semantic.reset):
            raise NotNow("it is left to the process that has Chroma open", time.time() + 5)
        await self.index()

    async def idle(self, thread: int) -> None:
        if self._memory.extracts:
            await asyncio.to_thread(self._core.request, EXTRACT_JOB, lane=thread)
        for each in await asyncio.to_thread(self._memory.threads.all):
            if each.id == thread:
                await self._core.hooks.run(HookCall("thread_idle", each.name))

    async def observe(self, thread: int) -> None:
        await (await self._core.turns()).services.keeper.observe(thread)

    async def reflect(self, thread: int) -> None:
        await (await self._core.turns()).services.keeper.reflect(thread)

    async def rebuild(self) -> None:
        await (await self._core.turns()).services.keeper.rebuild_erased()

    async def extract(self, lane: int) -> None:
        await self._mine_all(lambda: mine_talk(self._core, lane))

    async def backlog(self) -> None:
        await self._mine_all(lambda: mine_backlog(self._core))

    async def _mine_all(self, mine_next: Callable[[], Awaitable[object]]) -> None:
        mined = False
        try:
            while await mine_next():
                mined = True
        finally:  # A backlog may take days, and what is mined so far needs its portraits now.
            if mined:
                await asyncio.to_thread(self._request_follow_up)

    def _request_follow_up(self) -> None:
        self._core.request(JUDGE_JOB if self._memory.entities.has_close_calls() else PORTRAITS_JOB)

    async def judge(self) -> None:
        try:
            await self._memory.entities.judge(
                (await self._core.turns()).services.desk(JUDGE_JOB).ask
            )
        finally:
            await asyncio.to_thread(self._core.request, PORTRAITS_JOB)

    async def portraits(self) -> None:
        await self.find_entities()
        if subjects := await asyncio.to_thread(stale_subjects, self._memory.record):
            desk = (await self._core.turns()).services.desk(PORTRAITS_JOB)
            await rewrite(self._memory.record, desk, subjects)


async def _take(steps: Iterator[tuple[int, int]]) -> None:
    """Each step in a thread, so that the job can be stopped between two."""
    while await asyncio.to_thread(next, steps, None):
        pass
