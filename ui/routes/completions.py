"""`/v1/chat/completions` and `/v1/models`: the agent, for any OpenAI client."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from sse_starlette import EventSourceResponse

from ...agent import Agent, EverthreadError
from ...config.errors import InputError
from ..completions.answering import AGENT, PLAIN, answer
from ..completions.replies import Completion, Output, failure
from ..completions.request import ChatRequest

REQUEST_BYTES = 50_000_000


def add(app: FastAPI, agent: Agent) -> None:
    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [_model(AGENT), _model(PLAIN)]}

    @app.get("/v1/models/{name}")
    async def model(name: str) -> dict[str, Any]:
        return _model(name)

    @app.post("/v1/chat/completions")
    async def complete(http: Request) -> Response:
        try:
            request = ChatRequest.read(await _body(http))
        except InputError as error:
            return _refusal(error)
        completion, outputs = Completion(request.model or AGENT), answer(agent, request)
        if not request.stream:
            *pieces, last = [each async for each in outputs]
            if not isinstance(last, list):
                return _refusal(last)
            text = "".join(each.get("content", "") for each in pieces if isinstance(each, dict))
            return JSONResponse(completion.whole(text, last))
        # Until the reply begins, a failure can still have its own status.
        if isinstance(first := await anext(outputs), EverthreadError):
            await outputs.aclose()
            return _refusal(first)
        usage = bool((request.stream_options or {}).get("include_usage"))
        return EventSourceResponse(completion.chunks(_from(first, outputs), usage=usage), sep="\n")


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": AGENT}


async def _body(http: Request) -> bytes:
    body = bytearray()
    async for piece in http.stream():
        body += piece
        if len(body) > REQUEST_BYTES:
            raise InputError(f"A request holds at most {REQUEST_BYTES:,} bytes.")
    return bytes(body)


def _refusal(error: Any) -> Response:
    status, body = failure(error)
    # The agent has done its own retries, and a second turn might run a tool twice.
    return JSONResponse(body, status, {"x-should-retry": "false"})


async def _from(first: Output, rest: AsyncGenerator[Output]) -> AsyncIterator[Output]:
    async with aclosing(rest):
        yield first
        async for each in rest:
            yield each
