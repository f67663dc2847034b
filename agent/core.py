"""Wires an agent's parts together. It runs on whichever event loop calls it."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ..config.loading import load_settings
from ..config.paths import Home
from ..config.plugins import add_plugin_folder
from ..config.privacy import disable_telemetry
from ..memory.leases import Lease
from ..memory.memory import Memory
from ..tools.hooks import Hooks
from .chores import Chores
from .forgetting import finish_erasures
from .loop import PrivateLoop
from .night import Night
from .outside import Outside
from .part import Part
from .sandboxing import Sandboxing
from .scheduling import Scheduling
from .shelving import Shelving
from .transfer import Transfer
from .worker import Worker

if TYPE_CHECKING:
    from ..checkpoints.store import Checkpoints
    from .turns import Turns

_HOOKS_GRACE_SECONDS = 3

PARTS: tuple[type[Part], ...] = (Outside, Sandboxing, Scheduling, Shelving, Night, Transfer)


class Core:
    def __init__(self, home: Home) -> None:
        disable_telemetry()
        self.home, self.settings = home, load_settings(home)
        home.create()
        add_plugin_folder((home.parent or home).plugins)
        self.hooks = Hooks(self.settings.hooks)
        self.memory = Memory(home, self.settings)
        self.outside = Outside(self)
        self.sandbox = Sandboxing(self)
        self.schedules = Scheduling(self)
        self.shelf = Shelving(self)
        self.night = Night(self)
        self.transfer = Transfer(self)
        self.parts = [each for each in vars(self).values() if isinstance(each, Part)]
        self._handlers = Chores(self).handlers()
        for part in self.parts:
            self._handlers |= part.jobs()
        self.worker = Worker(self.memory, self._handlers)
        self._building = threading.RLock()
        self._checkpoints: Checkpoints | None = None
        self._turns: Turns | None = None
        self._queues: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        finish_erasures(self)

    @cached_property
    def loop(self) -> PrivateLoop:
        """Where callers from plain code have async work done."""
        return PrivateLoop()

    def request(self, job: str, **payload: int) -> None:
        """Queue a job, if it is of a kind that this agent's settings ever run."""
        if job in self._handlers:
            self.memory.jobs.enqueue(job, **payload)
            self.worker.wake()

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
        await asyncio.to_thread(self.memory.upkeep.wait)
        self.memory.indexer.interrupt()
        await self.worker.stop()
        for part in self.parts:
            await part.stop()
        await self.hooks.finish(_HOOKS_GRACE_SECONDS)
        if self._turns:
            await self._turns.services.models.close()

    def close(self) -> None:
        if self._checkpoints:
            self._checkpoints.close()
        self.memory.close()
