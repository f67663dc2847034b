"""Runs a self-made tool in the sandbox, and answers what it asks over the bridge."""

import asyncio
import json
from collections import Counter
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from ...config.errors import EverthreadError, InputError
from ...config.limits import storable
from ...record.runs.run import TierName
from ..tool import Arguments, Host, ToolContext
from .backend import WORKSPACE
from .box import Result
from .guest.wire import DATA, ERRORS, Channel
from .sandbox import Sandbox

TEXT_CHARS = 20_000
WAIT_SECONDS = 3600
MOST = {"send_message": 100, "next_message": 100, "send_thinking": 1000, "spawn_subagent": 10}

_REQUEST_BYTES = 13 * TEXT_CHARS
_RUNNER = "import bridge, sys; bridge.run_tool(*sys.argv[1:])"


class _Request(BaseModel):
    do: Literal["send_message", "send_thinking", "next_message", "spawn_subagent"]
    text: Annotated[str, Field(max_length=TEXT_CHARS)] = ""
    seconds: Annotated[float, Field(ge=0, le=WAIT_SECONDS)] = 0
    tier: TierName = "main"
    tools: list[str] | None = None


async def call_in_sandbox(
    sandbox: Sandbox, context: ToolContext, path: str, name: str, arguments: Arguments
) -> str:
    context.external = True  # Already, so that a subagent is as wary as the turn will be.
    box, limit = await sandbox.box(), sandbox.settings.output_bytes
    channel = box.open(["python3", "-c", _RUNNER, f"{WORKSPACE}/{path}", name])
    output, asked, stopped, bridge = bytearray(), b"", None, _Bridge(context.host, channel)
    try:
        async with asyncio.timeout(sandbox.settings.seconds) as clock:
            await bridge.reply(arguments)
            async for kind, data in channel.frames():
                if kind == ERRORS:
                    output += data
                elif kind == DATA:
                    *requests, asked = (asked + data).split(b"\n")
                    for request in requests:
                        await bridge.answer(request, clock)
                if len(output) > limit or len(asked) > _REQUEST_BYTES:
                    stopped = "output"
                    break
    except TimeoutError:
        stopped = "time"
    finally:
        channel.close()
    if stopped:
        await box.check()
    result = Result.of(channel, bytes(output[:limit]), b"", stopped)
    if not result.ok:
        raise InputError(f"{path} failed:\n{result.text}")
    return result.text or "[Done.]"


class _Bridge:
    def __init__(self, host: Host, channel: Channel) -> None:
        self._host, self._channel = host, channel
        self._used: Counter[str] = Counter()

    async def reply(self, value: object) -> None:
        await self._channel.send(json.dumps(value).encode() + b"\n")

    async def answer(self, line: bytes, clock: asyncio.Timeout) -> None:
        try:
            await self.reply({"value": await self._do(_Request.model_validate_json(line), clock)})
        except ValidationError as error:
            fault = error.errors()[0]
            await self.reply({"error": f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"})
        except EverthreadError as error:
            await self.reply({"error": str(error)})

    async def _do(self, request: _Request, clock: asyncio.Timeout) -> str | None:
        self._used[request.do] += 1
        if self._used[request.do] > MOST[request.do]:
            raise InputError(f"One call may use {request.do} {MOST[request.do]} times.")
        text = storable(request.text)
        if request.do == "send_thinking":
            return self._host.think(text)
        if request.do != "next_message" and not text.strip():
            raise InputError("The text is empty.")
        if request.do == "send_message":
            return await self._host.say(text)
        # Time spent waiting for the owner or a subagent is not the script's.
        now = asyncio.get_running_loop().time
        left = (clock.when() or 0) - now()
        clock.reschedule(None)
        try:
            if request.do == "next_message":
                return await self._host.next_message(request.seconds)
            return await self._host.subagent(text, request.tier, request.tools)
        finally:
            clock.reschedule(now() + left)
