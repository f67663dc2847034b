"""Reads a request's body, up to a limit."""

from starlette.requests import Request


async def body_within(request: Request, limit: int) -> bytes | None:
    """None, as soon as it proves to be longer."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        return None
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            return None
    return bytes(body)
