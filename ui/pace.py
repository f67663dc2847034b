"""Gradio's queue polls for events. This has it look often only while someone is about."""

import asyncio

from gradio.queueing import Queue
from starlette.types import ASGIApp, Receive, Scope, Send

BRISK_SECONDS, SLOW_SECONDS = 0.06, 0.3
LULL_SECONDS = 30.0


class Pace:
    def __init__(self, app: ASGIApp, queue: Queue) -> None:
        self._app, self._queue = app, queue
        self._lull: asyncio.TimerHandle | None = None
        queue.progress_update_sleep_when_free = 0.5
        self._look_every(SLOW_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._look_every(BRISK_SECONDS)
            if self._lull:
                self._lull.cancel()
            loop = asyncio.get_running_loop()
            self._lull = loop.call_later(LULL_SECONDS, self._look_every, SLOW_SECONDS)
        await self._app(scope, receive, send)

    def _look_every(self, seconds: float) -> None:
        self._queue.sleep_when_free = seconds
