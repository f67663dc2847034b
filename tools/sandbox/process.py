"""One running sandbox, seen from the host. Nothing that it says is trusted."""

import asyncio
import json
import socket
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from ...config.errors import one_line
from .backend import (
    HOME,
    RUNTIME,
    SYSTEM_VOLUMES,
    WORKSPACE,
    LaunchCommand,
    SandboxError,
    SandboxSpec,
)
from .guest.wire import CHUNK, ERRORS, Multiplexer, Stream, splice

_START_SECONDS = 300
_ANSWER_SECONDS = 20
_BOOT = f"import sys; sys.path.append({RUNTIME!r}); from guest.supervisor import main; main()"
_ENVIRONMENT = {
    "PATH": f"{HOME}/.local/bin:{RUNTIME}/bin",
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "PYTHONPATH": f"{RUNTIME}/guest/lib",
    "PYTHONUNBUFFERED": "1",
    "OPENBLAS_NUM_THREADS": "1",  # Else numpy reserves memory for each core, past the cap.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_AUTHOR_NAME": "Everthread",
    "GIT_AUTHOR_EMAIL": "agent@localhost",
    "GIT_COMMITTER_NAME": "Everthread",
    "GIT_COMMITTER_EMAIL": "agent@localhost",
}
_STOPPED = {
    "time": "Stopped: it ran out of time.",
    "output": "Stopped: it printed too much.",
    "memory": "Stopped: it used too much memory.",
    "processes": "Stopped: the sandbox had too many processes.",
    "disk": "Stopped: the sandbox's disk space is used up. Delete files to go on.",
    "lost": "Stopped: the sandbox ended. The next command starts it again.",
}


@dataclass(frozen=True)
class CommandResult:
    output: bytes
    errors: bytes
    code: int | None
    stopped: str | None = None
    """`time`, `output`, `memory`, `processes`, `disk` or `lost`, if it did not end by itself."""

    @classmethod
    def of(cls, stream: Stream, output: bytes, errors: bytes, stopped: str | None) -> Self:
        code, cap = stream.outcome.get("code"), str(stream.outcome.get("cap"))
        if error := stream.outcome.get("error"):
            return cls(output, str(error).encode(errors="replace"), 127)
        if not isinstance(code, int):
            return cls(output, errors, None, stopped or "lost")
        return cls(output, errors, code, stopped or (cap if cap in _STOPPED else None))

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.stopped

    @property
    def ending(self) -> str:
        return _STOPPED[self.stopped] if self.stopped else f"Exit code {self.code}."

    @property
    def text(self) -> str:
        """What it printed and, unless all went well, how it ended."""
        printed = (self.output + self.errors).decode(errors="replace").rstrip()
        return printed if self.ok else f"{printed}\n[{self.ending}]".lstrip("\n")


class SandboxProcess:
    def __init__(self, process: Process, launch: LaunchCommand) -> None:
        assert process.stdin and process.stdout
        self._process, self._launch = process, launch
        self._wire = Multiplexer(process.stdout, process.stdin.write)
        self._listening = asyncio.create_task(self._wire.listen())
        self._stderr = asyncio.create_task(self._stderr_tail())
        self._tunnels: set[asyncio.Task[None]] = set()

    @classmethod
    async def start(cls, launch: LaunchCommand, spec: SandboxSpec, zone: str) -> Self:
        writable = [mount.target for mount in spec.mounts if mount.writable]
        own = [each for each in writable if each in (WORKSPACE, HOME)]
        shared = [each for each in (*writable, *SYSTEM_VOLUMES) if each not in own]
        disk = {"disk_mb": spec.disk_mb, "own": own, "shared": shared}
        caps = {"memory_mb": spec.memory_mb, "processes": spec.processes, "disk": disk}
        options = json.dumps({**caps, "environment": {**_ENVIRONMENT, "TZ": zone}})
        command = [*launch.command, "-I", "-S", "-c", _BOOT, options]
        # In a session of its own, so that Ctrl+C in a terminal stops the turn and not the sandbox.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        started = cls(process, launch)
        try:
            await started._ask(_START_SECONDS, do="ports")
        except BaseException as error:
            await started.stop()
            if isinstance(error, SandboxError):
                reason = one_line(await started._stderr or error)
                raise SandboxError(f"The sandbox could not start: {reason}") from None
            raise
        return started

    @property
    def is_running(self) -> bool:
        return self._wire.is_open

    def open(
        self, argv: Sequence[str], cwd: str = WORKSPACE, env: Mapping[str, str] | None = None
    ) -> Stream:
        """Start a program. Closing the stream kills it, with all that it started."""
        return self._wire.open(do="run", argv=list(argv), cwd=cwd, env=dict(env or {}))

    async def run(
        self,
        argv: Sequence[str],
        *,
        seconds: float,
        limit: int,
        stdin: bytes = b"",
        cwd: str = WORKSPACE,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        stream = self.open(argv, cwd, env)
        feeding = asyncio.create_task(_feed(stream, stdin))
        output, errors, stopped = bytearray(), bytearray(), None
        try:
            async with asyncio.timeout(seconds):
                async for kind, data in stream.frames():
                    room = limit - len(output) - len(errors)
                    (errors if kind == ERRORS else output).extend(data[:room])
                    if len(data) > room:
                        stopped = "output"
                        break
        except TimeoutError:
            stopped = "time"
        finally:
            feeding.cancel()
            stream.close()
        if stopped:
            await self.check()
        return CommandResult.of(stream, bytes(output), bytes(errors), stopped)

    async def background(self, argv: Sequence[str]) -> tuple[str, str]:
        """The process's id, and the file that its output goes to."""
        answer = await self._ask(do="background", argv=list(argv), cwd=WORKSPACE)
        return str(answer.get("pid")), str(answer.get("log"))

    async def ports(self) -> list[int]:
        return [int(port) for port in (await self._ask(do="ports")).get("ports", ())]

    async def connect(self, port: int) -> socket.socket:
        """A socket that leads to a port in the sandbox. Any thread or loop may use it."""
        ours, theirs = socket.socketpair()
        streams = await asyncio.open_connection(sock=ours)
        tunnel = asyncio.create_task(splice(self._wire.open(do="connect", port=port), *streams))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        return theirs

    async def check(self) -> None:
        """End the sandbox if it no longer answers, since it may not have obeyed a kill."""
        with suppress(SandboxError):
            await self.ports()

    async def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._wire.is_open = False
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self._process.wait()
        except TimeoutError:
            if kill := self._launch.kill:
                killer = await asyncio.create_subprocess_exec(*kill, stdout=DEVNULL, stderr=DEVNULL)
                await killer.wait()
            with suppress(ProcessLookupError):
                self._process.kill()
        self._listening.cancel()

    async def _ask(self, seconds: float = _ANSWER_SECONDS, **request: Any) -> dict[str, Any]:
        stream = self._wire.open(**request)
        try:
            async with asyncio.timeout(seconds):
                await stream.closed.wait()
        except TimeoutError:
            await self.stop()
        if "error" in stream.outcome or not stream.outcome:
            raise SandboxError(one_line(stream.outcome.get("error", _STOPPED["lost"])))
        return stream.outcome

    async def _stderr_tail(self) -> str:
        assert self._process.stderr
        words = b""
        while data := await self._process.stderr.read(CHUNK):
            words = (words + data)[-300:]
        return words.decode(errors="replace")


async def _feed(stream: Stream, data: bytes) -> None:
    await stream.send(data)
    stream.send_end()
