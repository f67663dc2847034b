"""A channel's long-lived work. A fault in one piece is logged, and stops none of the others."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ...config.errors import EverthreadError

log = logging.getLogger(__name__)

_REST_SECONDS = 5


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        async def forever() -> None:
            while True:
                try:
                    await step()
                except Exception as error:  # noqa: BLE001
                    log_fault(error)
                    await asyncio.sleep(_REST_SECONDS)

        self.start(forever())

    async def stop(self) -> None:
        while running := list(self._running):
            for task in running:
                task.cancel()
            await asyncio.wait(running)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_fault(error)


def log_fault(error: BaseException) -> None:
    # Another library's message may quote what it was given.
    log.warning(
        "A chat channel met a fault: %s",
        error if isinstance(error, EverthreadError) else type(error),
    )
    log.debug("The fault.", exc_info=error)


def explained(error: Exception) -> EverthreadError:
    """The error in words for the owner. One that nobody foresaw is logged."""
    if isinstance(error, EverthreadError):
        return error
    log_fault(error)
    return EverthreadError(f"Something went wrong ({type(error).__name__}); see the log.")
