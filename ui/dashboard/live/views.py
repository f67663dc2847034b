"""Sends a page what has changed in its view, over a WebSocket. The chat's is apart."""

import asyncio
import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from ....agent import EverthreadError, Step, Text, Update
from ....agent.inspection import Stamp
from ....config.event_loop import cancel_all
from ....models.download import downloads
from ..advice import in_page_words
from ..graph_layout import lay_out
from ..markup import Markup, code, render
from .hub import ServedAgents, TurnHub
from .logs import LogLine

POLL_SECONDS = 2
"""How soon a page sees what another process has done."""
_FRAME_SECONDS = 0.04
_REMINDERS, _REMINDER_SHOWN = 3, timedelta(hours=1)
_BYSTANDER_SECONDS = 0.6
_STATE_CHARS = 6_000


class LiveView:
    """One page's view. `load` reads the record; `draw` adds what changes word by word."""

    def __init__(self, hub: TurnHub, thread: str) -> None:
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


async def send_changes(socket: WebSocket, view: LiveView) -> None:
    """Keep a page up to date until it goes away. The page says when the owner is using it."""
    tab = socket.query_params.get("tab", "")

    async def listen() -> None:
        while True:
            await socket.receive_text()
            view.hub.tab_in_use = tab

    await socket.accept()
    with suppress(WebSocketDisconnect):
        sending = asyncio.create_task(_keep_sending(socket, view, tab))
        leaving = asyncio.create_task(listen())
        try:
            done, _ = await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            if view.hub.tab_in_use == tab and isinstance(view, FrameView):
                view.hub.tab_in_use = ""
            await cancel_all([sending, leaving])


async def _keep_sending(socket: WebSocket, view: LiveView, tab: str) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    version = view.hub.version

    def wake(update: Update | None) -> None:
        wanted = update is None or view.hub.version != version or view.concerns(update)
        if wanted and not woken.is_set():
            loop.call_soon_threadsafe(woken.set)

    with view.hub.listening(wake):
        polled = time.monotonic()
        while True:
            woken.clear()
            began, version = time.monotonic(), view.hub.version
            if poll := began - polled >= POLL_SECONDS:
                polled = began
            try:
                changes = await asyncio.to_thread(view.changes, poll)
            except EverthreadError as error:
                changes = {"error": in_page_words(str(error))}
            if changes:
                await socket.send_text(json.dumps(changes))
                # A long reply is slow to draw, so it is drawn less often.
                await asyncio.sleep(max(_FRAME_SECONDS, min(3 * (time.monotonic() - began), 0.5)))
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await woken.wait()
            # The other tabs give way to the one in use, which so is as quick as if it were alone.
            if tab and view.hub.tab_in_use not in ("", tab):
                await asyncio.sleep(_BYSTANDER_SECONDS)


def state_html(state: Any) -> Markup:
    """A graph's state as JSON, one key a line."""
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False, default=str)[:_STATE_CHARS]}"
        for key, value in state.items()
    )
    return code(",\n".join(lines), "json")


class GraphView(LiveView):
    """The topology, lit by the thread's latest turn, and that turn's steps."""

    def __init__(self, hub: TurnHub, thread: str) -> None:
        super().__init__(hub, thread)
        self._picture = lay_out(self.agent.inspection.topology())
        self._running: set[int] = set()

    def concerns(self, update: Update) -> bool:
        return super().concerns(update) and isinstance(update.event, Step)

    def load(self, stamp: Stamp) -> dict[str, Any]:
        runs = self.agent.runs.all(active=True)
        self._running = {run.id for run in runs if run.status == "running"}
        return {}

    def draw(self) -> dict[str, Any]:
        turn = next(reversed(self.hub.turns(self.thread)), None)
        steps = list(turn.steps) if turn else []
        running = turn.running if turn and turn.run_id in self._running else set()
        return {
            "picture": render(
                "topology",
                picture=self._picture,
                name=self.agent.settings.topology,
                running=running,
                done={step.path for step in steps},
            ),
            "steps": render(
                "steps",
                turn=turn,
                thread=self.thread,
                steps=steps,
                longest=max((step.seconds for step in steps), default=0) or 1,
                state_html=state_html,
            ),
        }


class FrameView(LiveView):
    """What every view shares: the news of changes and erasures, downloads, and reminders.

    `seen` is the id of the last reminder's message that the browser has dismissed.
    """

    def __init__(self, hub: TurnHub, boot: str, seen: int) -> None:
        super().__init__(hub, "")
        self._boot, self._seen = boot, seen

    def concerns(self, update: Update) -> bool:
        return False

    def load(self, stamp: Stamp) -> dict[str, Any]:
        waiting = len(self.agent.approvals.pending()) + len(self.agent.confirmations())
        return {
            "version": f"{self._boot} {self.hub.version} {stamp.newest} {stamp.revision}",
            "erasures": stamp.erasures,
            "count": str(waiting or ""),
        }

    def draw(self) -> dict[str, Any]:
        since, runs = datetime.now(UTC) - _REMINDER_SHOWN, self.agent.schedules.log(_REMINDERS)
        sent = (each for each in runs if each.outcome == "sent" and each.ended > since)
        unseen = [each for each in sent if int(each.message_id or 0) > self._seen]
        fired = [each for each in unseen if self.agent.inspection.items([each.message_id or 0])]
        return {
            "download": render("download_bar", progress=downloads.progress()),
            "fired": render("today/fired", fired=fired[::-1]),
        }


class LogsView(LiveView):
    def __init__(self, hub: TurnHub, agents: ServedAgents) -> None:
        super().__init__(hub, "")
        self._agents = agents
        self._drawn: dict[str, list[LogLine]] = {}

    def concerns(self, update: Update) -> bool:
        return not isinstance(update.event, Text | Step)

    def draw(self) -> dict[str, Any]:
        self._agents.notice_erasures()
        had = self._drawn
        self._drawn = {stream: list(lines) for stream, lines in self.hub.logs.streams.items()}
        return {
            stream: render("log_lines", lines=lines, zone=self.agent.memory.zone)
            for stream, lines in self._drawn.items()
            if had.get(stream) != lines
        }
