"""`/v1/chat/completions` and `/v1/models`: the agent, for any OpenAI client."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from sse_starlette import EventSourceResponse

from ....agent import MAIN, Agent, EverthreadError, Reply, events
from ....agent.chats import ClientChats
from ....config.errors import InputError
from ....models.chat import Usage
from ...http import body_within
from .client_tools import tool_answer
from .replies import RESTARTED, Completion, Ending, ImageGuard, Output, failure
from .request import ChatRequest, is_utility_request, turn_in

AGENT, PLAIN = "everthread", "everthread-plain"
REQUEST_BYTES = 50_000_000


def add(app: FastAPI, agent: Agent) -> None:
    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [await model(AGENT), await model(PLAIN)]}

    @app.get("/v1/models/{name}")
    async def model(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": 0, "owned_by": AGENT}

    @app.post("/v1/chat/completions")
    async def complete(http: Request) -> Response:
        try:
            if (body := await body_within(http, REQUEST_BYTES)) is None:
                raise InputError(f"A request holds at most {REQUEST_BYTES:,} bytes.")
            request = ChatRequest.read(body)
        except InputError as error:
            return _refusal(error)
        completion, outputs = Completion(request.model or AGENT), _answer(agent, request)
        if not request.stream:
            *pieces, last = [each async for each in outputs]
            if not isinstance(last, Ending):
                return _refusal(last)
            text = "".join(each.get("content", "") for each in pieces if isinstance(each, dict))
            return JSONResponse(completion.whole(text, last))
        # Until the reply begins, a failure can still have its own status.
        if isinstance(first := await anext(outputs), EverthreadError):
            await outputs.aclose()
            return _refusal(first)
        usage = bool((request.stream_options or {}).get("include_usage"))
        return EventSourceResponse(
            completion.chunks(_prepend(first, outputs), usage=usage), sep="\n"
        )


async def _answer(agent: Agent, request: ChatRequest) -> AsyncGenerator[Output]:
    """Answer with a turn or, for a utility request or a client's own tools, with a model alone."""
    try:
        if request.has_own_tools and not request.model.startswith(f"{AGENT}:"):
            async with aclosing(tool_answer(ClientChats(agent), request)) as outputs:
                async for output in outputs:
                    yield output
            return
        last_turn = await asyncio.to_thread(ClientChats(agent).last_turn, _thread_of(request))
        plain = request.model == PLAIN or is_utility_request(
            request, [each.text or "" for each in last_turn]
        )
        if plain:
            answered = await ClientChats(agent).ask_plainly(request.as_plain_messages())
            yield {"content": answered.text}
            yield Ending([answered.usage] if answered.usage else [])
        else:
            async with aclosing(_without_images(_turn_answer(agent, request))) as outputs:
                async for output in outputs:
                    yield output
    except EverthreadError as error:
        yield error


async def _turn_answer(agent: Agent, request: ChatRequest) -> AsyncGenerator[Output]:
    turn, sent = turn_in(request), ""
    stream = ClientChats(agent).astream(turn.earlier, turn.said, turn.extras, _thread_of(request))
    async with aclosing(stream):
        async for event in stream:
            match event:
                case events.Text(text) if request.stream:
                    sent += text
                    yield {"content": text}
                case events.Restarted(_, kept) if request.stream and sent != kept:
                    sent = kept  # What a stream has sent cannot be taken back.
                    yield {"content": RESTARTED}
                case events.Reasoning(text) if request.stream:
                    yield {"reasoning_content": text}
                case events.Notice(text) if request.stream:
                    # Clients show it beside the reply, and do not send it back as part of that.
                    yield {"reasoning_content": f"{text}\n"}
                case events.Said(message):
                    yield {"content": f"{message.text}\n\n"}
                case events.ToolCalled():
                    yield {}
                case events.Failed(error):
                    raise error
                case events.Finished(reply):
                    yield {} if request.stream else {"content": reply.text}
                    yield Ending(await asyncio.to_thread(_costs, agent, reply))


async def _without_images(outputs: AsyncGenerator[Output]) -> AsyncGenerator[Output]:
    guards = defaultdict[str, ImageGuard](ImageGuard)
    async with aclosing(outputs):
        async for output in outputs:
            if isinstance(output, dict):
                yield {key: ready for key in output if (ready := guards[key].feed(output[key]))}
            else:
                yield {key: rest for key, guard in guards.items() if (rest := guard.finish())}
                yield output


def _thread_of(request: ChatRequest) -> str:
    name, _, thread = request.model.partition(":")
    return thread if name == AGENT and thread else MAIN


def _costs(agent: Agent, reply: Reply) -> list[Usage]:
    try:
        return [each.usage for each in agent.threads.trace(reply.thread, reply.message_id).requests]
    except InputError:  # A topology of the owner's may call no model.
        return []


def _refusal(error: Any) -> Response:
    status, body = failure(error)
    # The agent has done its own retries, and a second turn might run a tool twice.
    return JSONResponse(body, status, {"x-should-retry": "false"})


async def _prepend(first: Output, rest: AsyncGenerator[Output]) -> AsyncIterator[Output]:
    async with aclosing(rest):
        yield first
        async for each in rest:
            yield each
