"""Threads, as interfaces manage them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from ..config.errors import InputError
from ..memory.record.items import Role
from ..memory.threads import MAIN, Thread
from ..memory.traces import KEPT_TURNS, TurnTrace
from .core import Core
from .forgetting import tidy_up
from .loop import PrivateLoop


@dataclass(frozen=True)
class Message:
    id: str
    time: datetime
    role: Role | None
    speaker: str | None
    text: str
    external_id: str | None


class ThreadManager:
    """A message is named by its id, or by the id it was imported with."""

    def __init__(self, core: Core, loop: PrivateLoop) -> None:
        self._core, self._loop, self._threads = core, loop, core.memory.threads

    def all(self) -> list[Thread]:
        """The most recently used first."""
        return self._threads.all()

    def create(self, name: str) -> Thread:
        return self._threads.create(name)

    def rename(self, name: str, new_name: str) -> Thread:
        return self._threads.rename(name, new_name)

    def fork(self, name: str, new_name: str, at: str | None = None) -> Thread:
        """Branch off after the turn of the message `at`; by default, after the last."""
        return self._threads.fork(name, new_name, self._resolve(name, at))

    def history(
        self, name: str = MAIN, limit: int = 50, before: str | None = None
    ) -> list[Message]:
        """The last messages, oldest first. The first one's id, as `before`, turns the page."""
        zone = self._core.memory.zone
        return [
            Message(
                str(m.id), m.time.astimezone(zone), m.role, m.speaker, m.text or "", m.external_id
            )
            for m in self._threads.history(name, limit, self._resolve(name, before))
        ]

    def delete(self, name: str) -> int:
        """Erase the thread's messages, and say how many. Its forks stay whole."""
        thread = self._threads.get(name)

        async def when_free() -> int:
            async with self._core.holding(thread.id):
                erased = await asyncio.to_thread(self._threads.delete, thread.id)
                await asyncio.to_thread(tidy_up, self._core)
                return len(erased)

        return self._loop.run(when_free())

    def trace(self, name: str = MAIN, at: str | None = None) -> TurnTrace:
        """What the prompts of a recent turn were made of. `at` is its message or its reply."""
        thread, message_id = self._threads.get(name), self._resolve(name, at)
        if trace := self._core.memory.traces.of_turn(thread.id, message_id):
            return trace
        raise InputError(
            f"There is no trace of that turn. Each thread keeps its last {KEPT_TURNS}."
        )

    def _resolve(self, name: str, reference: str | None) -> int | None:
        return None if reference is None else self._threads.resolve_message(name, str(reference))
