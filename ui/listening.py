"""Runs the app on a port."""

import asyncio
import os
import socket

import uvicorn

from ..agent import Agent, EverthreadError
from .server import create_app

_GRACE_SECONDS = 2
_TICK_SECONDS = 0.5


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        number = error.errno or 0
        reason = os.strerror(number) if number > 0 else "there is no such address"
        raise EverthreadError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, agent: Agent) -> None:
        self.restarting = False
        self.app = create_app(agent, self._restart)
        super().__init__(
            uvicorn.Config(
                self.app,
                lifespan="on",
                log_config=None,
                access_log=False,  # The sign-in link holds the token.
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second, which an idle server would pay for."""
        while not await self.on_tick(0):
            await asyncio.sleep(_TICK_SECONDS)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Event streams never end by themselves, and uvicorn would wait for them."""
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)

    def _restart(self) -> None:
        self.restarting = self.should_exit = True
