"""Wires an agent's parts together. It runs on whichever event loop calls it."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ..config.loading import load_settings
from ..config.paths import Home
from ..config.plugins import add_plugin_folder
from ..config.privacy import disable_telemetry
from ..memory.index.indexer import INDEX_JOB
from ..memory.leases import Lease
from ..memory.memory import Memory
from ..memory.observations.keeper import OBSERVE_JOB, REFLECT_JOB
from ..tools.hooks import HookCall, Hooks
from .worker import Worker

if TYPE_CHECKING:
    from ..checkpoints.store import Checkpoints
    from .turns import Turns

IDLE_JOB = "idle"

_HOOKS_GRACE_SECONDS = 3


class Core:
    def __init__(self, home: Home) -> None:
        disable_telemetry()
        self.home, self.settings = home, load_settings(home)
        home.create()
        add_plugin_folder((home.parent or home).plugins)
        self.hooks = Hooks(self.settings.hooks)
        self.memory = Memory(home, self.settings)
        self.worker = Worker(
            self.memory,
            {
                INDEX_JOB: self._index,
                OBSERVE_JOB: self._observe,
                REFLECT_JOB: self._reflect,
                IDLE_JOB: self._announce_idle,
            },
        )
        self._building = threading.RLock()
        self._checkpoints: Checkpoints | None = None
        self._turns: Turns | None = None
        self._queues: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    # LangGraph and the model client take seconds to import, and recall and import need neither.

    def checkpoints(self) -> "Checkpoints":
        from ..checkpoints.store import Checkpoints

        with self._building:
            self._checkpoints = self._checkpoints or Checkpoints(self.home.checkpoints)
            return self._checkpoints

    async def turns(self) -> "Turns":
        return self._turns or await asyncio.to_thread(self._build_turns)

    def _build_turns(self) -> "Turns":
        with self._building:
            from .turns import Turns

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
        self.memory.indexer.interrupt()
        await self.worker.stop()
        await self.hooks.finish(_HOOKS_GRACE_SECONDS)
        if self._turns:
            await self._turns.services.models.close()

    def close(self) -> None:
        if self._checkpoints:
            self._checkpoints.close()
        self.memory.close()

    async def _index(self) -> None:
        steps = self.memory.indexer.steps()
        while await asyncio.to_thread(next, steps, None):
            pass

    async def _observe(self, thread: int) -> None:
        await (await self.turns()).services.keeper.observe(thread)

    async def _reflect(self, thread: int) -> None:
        await (await self.turns()).services.keeper.reflect(thread)

    async def _announce_idle(self, thread: int) -> None:
        for each in await asyncio.to_thread(self.memory.threads.all):
            if each.id == thread:
                await self.hooks.run(HookCall("thread_idle", each.name))
