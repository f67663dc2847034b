"""What the guard, the API and the apps share: body limits, refusals and origin checks."""

from collections.abc import Callable, Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Message, Send

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SHARE_PATH = "/share"


async def body_within(request: Request, limit: int) -> bytes | None:
    """The request's body, or None as soon as it proves longer than `limit`."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        return None
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            return None
    return bytes(body)


def error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status, headers)


def is_cross_site(headers: Headers, *, follows_a_link: bool) -> bool:
    """Whether another site made the request. A link from one does not count.

    Another port of this machine is another site, though it is sent the cookie.
    """
    if "origin" in headers:
        return headers["origin"].lower().partition("://")[2] != headers["host"].lower()
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link


def editing_headers(send: Send, edit: Callable[[MutableHeaders], None]) -> Send:
    """`send`, with `edit` applied to the headers of each response."""

    async def send_edited(message: Message) -> None:
        if message["type"] == "http.response.start":
            edit(MutableHeaders(scope=message))
        await send(message)

    return send_edited
