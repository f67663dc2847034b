"""Talking by voice. Each route answers with a JSON line for each spoken sentence."""

import asyncio
import json
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from ....agent import MAIN, Attachment, Event, EverthreadError, Incoming, Stopped
from ....config.errors import InputError
from ....features.voice import SpokenSentence
from ...http import body_within
from ..forms import CurrentHub
from .chat import SENT_BYTES, WEB

router = APIRouter(prefix="/ui/voice")

_SAMPLE = "This is how I sound."


@router.post("/talk")
async def talk(
    hub: CurrentHub, request: Request, name: str, thread: str = MAIN
) -> StreamingResponse:
    """Send the recording in the body as the owner's message, and speak the reply as it comes."""
    if not (recording := await body_within(request, SENT_BYTES)):
        raise InputError("The recording is empty, or too long.")
    turn, loop = asyncio.Queue[Event](), asyncio.get_running_loop()

    def on_event(event: Event) -> None:
        with suppress(RuntimeError):  # The server has stopped, and the turn goes on.
            loop.call_soon_threadsafe(turn.put_nowait, event)

    said = Incoming("", [Attachment(name, recording)], terms=WEB)
    await run_in_threadpool(hub.agent.submit, said, thread, on_event)
    hub.changed()
    return _stream(hub.agent.voice.follow(turn))


@router.post("/read")
def read(hub: CurrentHub, id: str = "") -> StreamingResponse:
    """Speak a message, or with no id a sample."""
    return _stream(hub.agent.voice.read(hub.agent.threads.message(id).text if id else _SAMPLE))


def _stream(sentences: AsyncIterator[SpokenSentence]) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        try:
            async for each in sentences:
                yield _line(text=each.text, sound=b64encode(each.sound).decode())
        except Stopped:
            yield _line(stopped=True)
        except EverthreadError as error:
            yield _line(error=str(error))

    unbuffered = {"X-Accel-Buffering": "no"}  # For nginx.
    return StreamingResponse(lines(), media_type="application/x-ndjson", headers=unbuffered)


def _line(**fields: object) -> str:
    return f"{json.dumps(fields)}\n"
