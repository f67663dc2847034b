"""Sends a page what has changed in its view, as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from ...agent import EverthreadError, Update
from ...agent.inspection import Stamp
from .hub import Hub

POLL_SECONDS = 2
"""How soon a page sees what another process has done."""
_FRAME_SECONDS = 0.04
_SILENCE_SECONDS = 20


class View:
    """One page's view. `load` reads the record; `draw` adds what changes word by word."""

    def __init__(self, hub: Hub, thread: str) -> None:
        self.hub, self.agent, self.thread = hub, hub.agent, thread
        self._loaded: tuple[int, Stamp] | None = None
        self._sent: dict[str, Any] = {}

    def concerns(self, update: Update) -> bool:
        return update.thread == self.thread

    def load(self, stamp: Stamp) -> dict[str, Any]:
        return {}

    def draw(self) -> dict[str, Any]:
        return {}

    def changes(self, poll: bool) -> dict[str, Any]:
        parts, version = {}, self.hub.version
        if poll or not self._loaded or version != self._loaded[0]:
            state = version, self.hub.stamp()
            if state != self._loaded:
                parts, self._loaded = self.load(state[1]), state
        parts |= self.draw()
        changed = {name: part for name, part in parts.items() if self._sent.get(name) != part}
        self._sent |= changed
        return changed


async def events_of(view: View) -> AsyncIterator[str]:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    version = view.hub.version

    def wake(update: Update | None) -> None:
        wanted = update is None or view.hub.version != version or view.concerns(update)
        if wanted and not woken.is_set():
            loop.call_soon_threadsafe(woken.set)

    with view.hub.listening(wake):
        polled = spoke = time.monotonic()
        yield "retry: 1000\n\n"
        while True:
            woken.clear()
            began, version = time.monotonic(), view.hub.version
            if poll := began - polled >= POLL_SECONDS:
                polled = began
            try:
                changes = await asyncio.to_thread(view.changes, poll)
            except EverthreadError as error:
                changes = {"error": str(error)}
            # Even with nothing to say, since proxies hang up on a silent stream.
            if changes or began - spoke > _SILENCE_SECONDS:
                yield f"data: {json.dumps(changes)}\n\n"
                spoke = time.monotonic()
                # A long reply is slow to draw, so it is drawn less often.
                await asyncio.sleep(max(_FRAME_SECONDS, min(3 * (spoke - began), 0.5)))
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await woken.wait()
