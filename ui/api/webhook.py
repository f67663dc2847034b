"""`POST /webhook`: a message from another program, which the agent takes as outside text."""

import asyncio
import hmac
import time
from collections import deque

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ...agent import TO_OWNER, Agent, Incoming, Terms
from ..access import GuessLimiter, owner_token
from ..http import body_within, error_response

PATH = "/webhook"

_MOST_WAITING = 100
_KEY_CHARS = 200
_RETRY_LATER = {"Retry-After": "60"}


def from_webhook(text: str, key: str | None = None) -> Incoming:
    """The message as a job's, with all its text from outside. Its reply goes to the owner."""
    terms = Terms(driver="job", channel=TO_OWNER, attended=True)
    key = f"webhook:{key}" if key else None
    return Incoming(text, terms=terms, speaker="Webhook", origin="external", key=key)


def add(app: FastAPI, agent: Agent) -> None:
    settings, guesses = agent.settings.webhook, GuessLimiter()
    secret = settings.secret.get_secret_value() if settings.secret else ""
    if agent.home.member:  # It is their token that brings a request to their app.
        secret = owner_token(agent)
    accepted: deque[float] = deque(maxlen=settings.per_minute)

    @app.post(PATH)
    async def webhook(request: Request) -> JSONResponse:
        client = request.client.host if request.client else ""
        offered = request.headers.get("authorization", "").partition(" ")[2].strip()
        if offered and guesses.is_exhausted(client):
            return error_response(429, "Too many wrong secrets.", _RETRY_LATER)
        if not (secret and hmac.compare_digest(offered.encode(), secret.encode())):
            guesses.note(client, offered)
            return error_response(
                401, "Send the setting webhook.secret as 'Authorization: Bearer'."
            )
        if (body := await body_within(request, settings.max_bytes)) is None:
            return error_response(413, f"A message may have {settings.max_bytes:,} bytes.")
        try:
            text = body.decode("utf-8-sig")
        except UnicodeDecodeError:
            return error_response(415, "The body must be UTF-8 text.")
        key = request.headers.get("idempotency-key")
        if not text.strip() or len(key or "") > _KEY_CHARS:
            return error_response(
                400, f"Send a body, and a key of at most {_KEY_CHARS} characters."
            )
        if len(accepted) == accepted.maxlen and accepted[0] > time.monotonic() - 60:
            return error_response(
                429, f"There may be {settings.per_minute} messages a minute.", _RETRY_LATER
            )
        if len(await asyncio.to_thread(agent.inbox.waiting, settings.thread)) >= _MOST_WAITING:
            return error_response(429, "Too many messages are waiting for the agent.", _RETRY_LATER)
        accepted.append(time.monotonic())
        await asyncio.to_thread(agent.submit, from_webhook(text, key), settings.thread)
        return JSONResponse({"status": "accepted"}, 202)
