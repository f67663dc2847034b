"""The owner's own code, run before and after turns and tool calls, and when a thread goes idle."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from ..config.errors import InputError, Veto, one_line
from ..config.plugins import resolve
from ..config.settings import HookEvent, HookSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HookCall:
    event: HookEvent
    thread: str
    text: str = ""
    """The owner's message, a tool's arguments as JSON, or after either of them its result."""
    tool: str | None = None


Hook = Callable[[HookCall], Any]


class Hooks:
    def __init__(self, configured: Sequence[HookSettings] = ()) -> None:
        self._hooks: dict[HookEvent, list[tuple[Hook, bool]]] = {}
        self._running: set[asyncio.Task[None]] = set()
        for each in configured:
            self.add(each.event, resolve(each.call, "hooks", {}), background=each.background)

    def add(self, event: HookEvent, hook: Hook, *, background: bool = False) -> None:
        """`hook` may be sync or async. A blocking `before_` hook that raises stops what follows."""
        if event not in get_args(HookEvent):
            raise InputError(f"{event!r} is not one of {', '.join(get_args(HookEvent))}.")
        self._hooks.setdefault(event, []).append((hook, background))

    def listens_to(self, event: HookEvent) -> bool:
        return event in self._hooks

    async def run(self, call: HookCall) -> None:
        for hook, background in self._hooks.get(call.event, ()):
            if background:
                task = asyncio.create_task(_call(hook, call, may_stop=False))
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            else:
                await _call(hook, call, may_stop=call.event.startswith("before_"))

    async def finish(self, seconds: float) -> None:
        """Give the background hooks that are still running this long."""
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)


async def _call(hook: Hook, call: HookCall, *, may_stop: bool) -> None:
    try:
        if inspect.isawaitable(result := await asyncio.to_thread(hook, call)):
            await result
    except Exception as error:
        failure = f"The {call.event} hook {getattr(hook, '__name__', '')} failed: {one_line(error)}"
        if may_stop:  # A guard that breaks must not let everything through.
            raise Veto(str(error) if isinstance(error, Veto) else failure) from error
        log.warning("%s", failure)
