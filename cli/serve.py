"""`everthread serve`"""

import signal
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from .command import Commands, CurrentAgent, CurrentHome
from .output import show, tell

if TYPE_CHECKING:
    from socket import socket

    from ..ui.server import WebServer

app = Commands()

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8765


@app.command()
def serve(
    home: CurrentHome, host: HostOption = DEFAULT_HOST, port: PortOption = DEFAULT_PORT
) -> None:
    """Run the dashboard, the API, the scheduler, the jobs, Telegram and any other channel."""
    import asyncio

    from ..agent import Agent
    from ..ui.access import owner_token
    from ..ui.listening import listen
    from ..ui.server import WebServer

    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        announced = None
        while True:
            with Agent(home) as agent:
                server, token = WebServer(agent), owner_token(agent)
                if token != announced:
                    _announce(listener, announced := token)
                    if url := agent.settings.https.url:
                        tell(f"It is also at {url}. `everthread devices pair` signs a phone in.")
                # A copy, so that visitors wait through a restart and are not turned away.
                asyncio.run(_serve_with_channels(agent, server, listener.dup()))
            if not server.restarting:
                return


async def _serve_with_channels(
    agent: CurrentAgent, server: "WebServer", listener: "socket"
) -> None:
    import asyncio

    from ..agent.messaging.server import run_channels

    channels = asyncio.create_task(run_channels(agent))
    try:
        await server.serve([listener])
    finally:
        channels.cancel()
        await asyncio.wait([channels])


def _announce(listener: "socket", token: str) -> None:
    from ..ui.listening import local_address

    if not ip_address(listener.getsockname()[0]).is_loopback:
        tell("Other machines can reach this port, unencrypted. See `everthread https --help`.")
    tell("Open this link to sign in. Ctrl-C stops the server.")
    show(f"http://{local_address(listener.getsockname())}/?token={quote(token, safe='')}")
