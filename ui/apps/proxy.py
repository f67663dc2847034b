"""Relays HTTP and WebSockets to a server in the sandbox, over a socket that leads there."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import closing, suppress

import h11
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.typing import Subprotocol

from ...agent import EverthreadError

ANSWER_SECONDS = 300
MESSAGE_BYTES = 16_000_000

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = b"connection keep-alive transfer-encoding upgrade te trailer content-length expect"
_DROPPED = {*_HOP_BY_HOP.split(), b"date"}
_NO_ANSWER = "The server in the sandbox gave no proper answer."


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name, value) for name, value in headers if name not in _DROPPED]


async def relay_http(
    request: Request, body: bytes, tunnel: socket.socket, target: str, prefix: str
) -> Response:
    reader, writer = await asyncio.open_connection(sock=tunnel)
    server = h11.Connection(h11.CLIENT)
    headers = [*end_to_end(request.headers.raw), (b"x-forwarded-prefix", prefix.encode())]
    headers += [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]

    async def next_event() -> object:
        while (event := server.next_event()) is h11.NEED_DATA:
            server.receive_data(await reader.read(65_536))
        return event

    async def content() -> AsyncIterator[bytes]:
        with closing(writer):
            while isinstance(event := await next_event(), h11.Data):
                yield bytes(event.data)

    try:
        head = h11.Request(method=request.method, target=target, headers=headers)
        writer.write(server.send(head) + server.send(h11.Data(body)))
        async with asyncio.timeout(ANSWER_SECONDS):
            while isinstance(answer := await next_event(), h11.InformationalResponse):
                pass
        if not isinstance(answer, h11.Response):
            raise ConnectionError
    except (OSError, h11.ProtocolError):
        writer.close()
        raise EverthreadError(_NO_ANSWER) from None
    response = StreamingResponse(content(), answer.status_code)
    response.raw_headers += [
        (name, _with_prefix(prefix.encode(), value) if name == b"location" else value)
        for name, value in end_to_end(answer.headers)
    ]
    return response


def _with_prefix(prefix: bytes, location: bytes) -> bytes:
    is_from_the_root = location.startswith(b"/") and not location.startswith((b"//", prefix + b"/"))
    return prefix + location if is_from_the_root else location


async def relay_websocket(visitor: WebSocket, tunnel: socket.socket, target: str) -> None:
    try:
        server = await connect(
            f"ws://{visitor.headers['host']}{target}",
            sock=tunnel,
            subprotocols=[*map(Subprotocol, visitor.scope.get("subprotocols", ()))] or None,
            additional_headers={
                k: v for k, v in visitor.headers.items() if k in ("cookie", "origin")
            },
            compression=None,
            max_size=MESSAGE_BYTES,
        )
    except (OSError, ValueError, EOFError, WebSocketException):
        tunnel.close()
        raise EverthreadError(_NO_ANSWER) from None
    async with server:
        await visitor.accept(server.subprotocol)
        outward = asyncio.create_task(_to_visitor(server, visitor))
        try:
            with suppress(ConnectionClosed):
                while (message := await visitor.receive())["type"] == "websocket.receive":
                    text = message.get("text")
                    await server.send(message["bytes"] if text is None else text)
        finally:
            outward.cancel()


async def _to_visitor(server: ClientConnection, visitor: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        with suppress(ConnectionClosed):
            async for message in server:
                is_text = isinstance(message, str)
                await (visitor.send_text(message) if is_text else visitor.send_bytes(message))
        await visitor.close()
