"""The small model that answers when none is configured.

It lives in a child process, so that unloading it gives all of its memory back.
"""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from ..config.errors import ContextOverflowError, ModelError
from ..config.models import LocalModelSettings
from .chat import Answer, Delta, Request, Usage, Wire
from .download import cached_folder, model_folder
from .think_tags import ThinkingSplitter

_DOWNLOAD_SIZES = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "3.4 GB",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "270 MB",
}


def download_size(name: str) -> str | None:
    """How much is still to be downloaded, in words; None if nothing."""
    return None if cached_folder(name) else _DOWNLOAD_SIZES.get(name, "size unknown")


class LocalModel:
    retries = 0
    has_tools = False

    def __init__(self, settings: LocalModelSettings) -> None:
        self.name, self.context_tokens = settings.name, settings.context_tokens
        self._settings = settings
        self._process: Process | None = None
        self._busy = asyncio.Lock()
        self._unloading: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        """Its size is in the settings."""

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        async with self._busy:
            if self._unloading:
                self._unloading.cancel()
            text = ThinkingSplitter(on_delta)
            try:
                end = await self._generate(request, text)
            except BaseException:
                await self._unload()  # The only way to stop it in the middle of a long prompt.
                raise
            self._unloading = asyncio.create_task(self._unload_when_idle())
        if end.get("overflow"):
            raise ContextOverflowError(f"The request is too long for {self.name}.")
        usage = Usage(self.name, end["input_tokens"], end["output_tokens"])
        truncated = usage.output_tokens >= self._settings.reply_tokens
        return Answer(self.name, text.finish(), truncated=truncated, usage=usage)

    async def close(self) -> None:
        if self._unloading:
            self._unloading.cancel()
        await self._unload()

    async def _generate(self, request: Request, text: ThinkingSplitter) -> Wire:
        process = self._process or await self._start()
        assert process.stdin and process.stdout
        task = {
            "messages": [
                {"role": each["role"], "content": each["content"]}
                for each in request.without_tools().messages
            ],
            "context_tokens": self.context_tokens,
            "reply_tokens": self._settings.reply_tokens,
        }
        process.stdin.write(json.dumps(task).encode() + b"\n")
        while line := await process.stdout.readline():
            event = json.loads(line)
            if "error" in event:
                raise ModelError(f"The local model {self.name} failed: {event['error']}")
            if "text" not in event:
                return event
            text.feed(event["text"])
        raise ModelError(f"The local model {self.name} stopped, probably for lack of memory.")

    async def _start(self) -> Process:
        folder = await asyncio.to_thread(model_folder, self.name)
        command = (sys.executable, "-P", "-m", f"{__package__}.local_process", str(folder))
        self._process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        return self._process

    async def _unload_when_idle(self) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        await self._unload()

    async def _unload(self) -> None:
        if process := self._process:
            with suppress(ProcessLookupError):
                process.kill()
            try:
                await process.communicate(b"\n")  # With input, it closes every pipe.
            finally:
                self._process = None
