"""The SOCKS5 proxy that carries all of the browser's connections, and refuses private addresses.

It looks each name up itself and connects to the very address that it checked, so no redirect,
frame, worker or second answer from DNS goes round it.
"""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from ipaddress import ip_address

from ...config.network import proxies_for
from ...tools.web.addresses import AddressFilter, Network

_CONNECT_SECONDS = 10
_CHUNK = 65_536
_CONNECT, _IPV4, _NAME = 1, 1, 3
_NO_PASSWORD = b"\5\0"
_GRANTED, _FAILED = (bytes([5, code, 0, _IPV4, *bytes(6)]) for code in (0, 2))


async def addresses_of(host: str) -> list[str]:
    """IPv4 first, since not every network has IPv6."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(each[4][0]) for each in sorted(found, key=lambda each: each[0])]


class CheckingProxy:
    """Listens on loopback. `allowed` gives the private networks that the owner has opened."""

    def __init__(self, allowed: Callable[[], Sequence[Network]]) -> None:
        self.refusals = 0
        self._allowed = allowed
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()

    async def start(self) -> str:
        """Start it, and return its address."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def stop(self) -> None:
        if self._server:
            self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            if not (site := await self._connect(*await _target(reader, writer))):
                writer.write(_FAILED)
                return
            writer.write(_GRANTED)
            with closing(site[1]):
                await asyncio.gather(_copy(reader, site[1]), _copy(site[0], writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter] | None:
        from python_socks import ProxyError
        from python_socks.async_.asyncio import Proxy

        if host.endswith(".invalid"):  # RFC 6761: no such name is looked up.
            return None
        admitted = list(filter(AddressFilter(self._allowed()).admits, await addresses_of(host)))
        if not admitted:
            self.refusals += 1
        # Only SOCKS is used: many an HTTP proxy opens tunnels to port 443 alone.
        proxies = proxies_for(f"https://[{host}]" if ":" in host else f"https://{host}")
        socks = next((each for each in proxies if each.startswith("socks")), None)
        for address in admitted:
            with suppress(OSError, ProxyError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    if not socks:
                        return await asyncio.open_connection(address, port)
                    tunnel = await Proxy.from_url(socks).connect(address, port)
                    return await asyncio.open_connection(sock=tunnel)
        return None


async def _target(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    """The host and port that a client asks for, by RFC 1928."""
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_PASSWORD)
    _, command, _, kind = await reader.readexactly(4)
    if command != _CONNECT:
        raise ValueError("Only TCP connections are made.")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(4 if kind == _IPV4 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
