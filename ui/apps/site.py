"""Answers a signed-in request: with a file, a script's page, or a server in the sandbox."""

import asyncio
import mimetypes
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose

from ...agent import EverthreadError
from ...features.sandbox import SandboxFeature
from ...tools.sandbox.pages import BODY_BYTES
from ..http import body_within
from .proxy import end_to_end, relay_http, relay_websocket

_PORT = re.compile(r"/port/([0-9]{1,5})(/.*)?", re.S)
_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")
_CHUNK_BYTES = 256 * 1024


class AppSite:
    def __init__(self, sandbox: SandboxFeature) -> None:
        self._sandbox, self._pages = sandbox, sandbox.pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_socket = scope["type"] == "websocket"
        try:
            if is_socket:
                answer = await self._socket(WebSocket(scope, receive, send))
            else:
                answer = await self._answer(Request(scope, receive))
        except EverthreadError as error:
            answer = WebSocketClose(1011) if is_socket else PlainTextResponse(str(error), 502)
        if answer:
            await answer(scope, receive, send)

    async def _socket(self, visitor: WebSocket) -> ASGIApp | None:
        if not (server := _PORT.fullmatch(_raw_path(visitor))):
            return WebSocketClose(1008)
        tunnel = await self._sandbox.await_(self._pages.connect(int(server[1])))
        return await relay_websocket(visitor, tunnel, (server[2] or "/") + _query(visitor))

    async def _answer(self, request: Request) -> Response:
        if (body := await body_within(request, BODY_BYTES)) is None:
            return PlainTextResponse(f"A request may have {BODY_BYTES:,} bytes.", 413)
        if server := _PORT.fullmatch(_raw_path(request)):
            if not server[2]:
                return _to_folder(request)
            tunnel = await self._sandbox.await_(self._pages.connect(int(server[1])))
            target = server[2] + _query(request)
            return await relay_http(request, body, tunnel, target, f"/port/{server[1]}")
        path = request.scope["path"].removeprefix("/")
        if not (file := await asyncio.to_thread(self._pages.find, path)):
            if await asyncio.to_thread(self._pages.find, f"{path}/"):
                return _to_folder(request)
            return PlainTextResponse("There is no such page in /workspace/web.", 404)
        if not file.lower().endswith(".py"):
            return await asyncio.to_thread(self._static, request, file)
        page = await self._sandbox.await_(self._pages.run(file, _cgi_variables(request), body))
        response = Response(b"" if page.status in (204, 304) else page.body, page.status)
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in page.headers]
        response.raw_headers += end_to_end(encoded)
        return response

    def _static(self, request: Request, path: str) -> Response:
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("A file can only be read.", 405, {"Allow": "GET, HEAD"})
        file = self._sandbox.files.open(path)
        size = os.fstat(file.fileno()).st_size
        start, end, status, headers = 0, size, 200, {"Accept-Ranges": "bytes"}
        if wanted := _RANGE.fullmatch(request.headers.get("range", "")):
            first, last = int(wanted[1]), min(int(wanted[2] or size), size - 1)
            if first <= last:
                start, end, status = first, last + 1, 206
                headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        headers["Content-Length"] = str(end - start)
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        return StreamingResponse(_chunks(file, start, end), status, headers, kind)


def _chunks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    with file:
        file.seek(start)
        while piece := file.read(min(_CHUNK_BYTES, end - file.tell())):
            yield piece


def _cgi_variables(request: Request) -> dict[str, str]:
    # A `Proxy` header would become HTTP_PROXY, which programs take for a setting.
    headers = {name: value for name, value in request.headers.items() if name != "proxy"}
    return {
        **{f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()},
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": request.scope["path"],
        "QUERY_STRING": _query(request)[1:],
        "CONTENT_TYPE": headers.get("content-type", ""),
    }


def _to_folder(request: Request) -> Response:
    return RedirectResponse(f"/{_raw_path(request).lstrip('/')}/{_query(request)}", 307)


def _raw_path(visit: HTTPConnection) -> str:
    return visit.scope["raw_path"].decode("latin-1")


def _query(visit: HTTPConnection) -> str:
    query = visit.scope["query_string"].decode("latin-1")
    return f"?{query}" if query else ""
