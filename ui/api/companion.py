"""The WebSocket that a companion dials. It checks a token of its own, which opens nothing else."""

import asyncio
import time
from contextlib import suppress

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from ...agent import Agent
from ...config.event_loop import cancel_all
from ...features.companion.links import POLL_SECONDS, CompanionLink
from ...features.companion.protocol import (
    FROM_DESKTOP,
    PATH,
    REVOKED,
    Acknowledgement,
    Capture,
    DesktopReceipt,
    DesktopStatus,
)

_HEARTBEAT_SECONDS = 4
_MOST_WAITING = 8
_BAD_MESSAGE = 1007


def add(app: FastAPI, agent: Agent) -> None:
    def find(token: str) -> tuple[Agent, CompanionLink] | None:
        for person in (agent, *agent.members.agents().values()):
            for link in person.companions.links.all():
                if link.accepts(token):
                    return person, link
        return None

    @app.websocket(PATH)
    async def connect(socket: WebSocket) -> None:
        token = socket.headers.get("authorization", "").removeprefix("Bearer ")
        found = await asyncio.to_thread(find, token)
        await socket.accept()
        if found:
            await _Connection(socket, token, *found).run()
        else:
            await socket.close(REVOKED)


class _Connection:
    """Three loops, so that a slow transcription holds up no request and no revocation."""

    def __init__(self, socket: WebSocket, token: str, agent: Agent, link: CompanionLink) -> None:
        self._socket, self._token, self._agent, self._link = socket, token, agent, link
        self._status: DesktopStatus | None = None
        self._captures = asyncio.Queue[Capture](_MOST_WAITING)

    async def run(self) -> None:
        loops = [asyncio.create_task(each()) for each in (self._read, self._store, self._relay)]
        try:
            done, _ = await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
            with suppress(WebSocketDisconnect):
                await self._socket.close(done.pop().result())
        finally:
            self._link.report(None)
            await cancel_all(loops)

    async def _read(self) -> int:
        while True:
            try:
                message = FROM_DESKTOP.validate_json(await self._socket.receive_text())
            except (ValidationError, KeyError):
                return _BAD_MESSAGE
            if not self._link.accepts(self._token):
                return REVOKED
            match message:
                case DesktopStatus():
                    self._status = message
                    self._link.report(message)
                case Capture():
                    await self._captures.put(message)
                case DesktopReceipt():
                    await asyncio.to_thread(self._link.answer, message)

    async def _store(self) -> int:
        while True:
            capture = await self._captures.get()
            is_done = await asyncio.to_thread(self._agent.companions.receive, capture)
            answer = Acknowledgement(id=capture.id, again=not is_done)
            await self._socket.send_text(answer.model_dump_json())

    async def _relay(self) -> int:
        reported = time.monotonic()
        while self._link.accepts(self._token):
            for request in self._link.take_requests():
                await self._socket.send_text(request)
            if self._status and time.monotonic() - reported > _HEARTBEAT_SECONDS:
                self._link.keep_alive(self._status)
                reported = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
        return REVOKED
