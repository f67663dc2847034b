"""The sandbox's first process. It does what the host asks, and ends when the host has gone."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

from . import proc
from .commands import CommandRunner
from .disk import DiskQuota
from .wire import CHUNK, ERRORS, Multiplexer, Stream, copy_from_stream, copy_to_stream, splice

_LOGS = Path("/tmp/background")
_LOG_BYTES = 1_000_000


class Supervisor:
    def __init__(
        self, memory_mb: int, processes: int, disk: dict[str, Any], environment: dict[str, str]
    ) -> None:
        self.commands = CommandRunner(memory_mb, processes, DiskQuota(**disk))
        path = f"{environment['PATH']}:{os.environ.get('PATH', '/usr/bin')}"
        self._environment = {**environment, "PATH": path}
        self._tasks: set[asyncio.Future[None]] = set()

    def on_open(self, stream: Stream, request: dict[str, Any]) -> None:
        task = asyncio.ensure_future(self._answer(stream, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, stream: Stream, request: dict[str, Any]) -> None:
        try:
            await getattr(self, request.pop("do"))(stream, **request)
        except Exception as error:  # noqa: BLE001 - the host is told, and other streams go on
            stream.close(error=str(error))

    async def run(self, stream: Stream, argv: list[str], cwd: str, env: dict[str, str]) -> None:
        command = await self.commands.start(
            argv, cwd=cwd, env={**self._environment, **env}, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        process = command.process
        abandoned = asyncio.ensure_future(stream.closed.wait())
        abandoned.add_done_callback(lambda _: command.kill())
        feeding = asyncio.ensure_future(copy_from_stream(stream, await _writer(process.stdin)))
        await asyncio.gather(
            _copy_pipe(process.stdout, stream),
            _copy_pipe(process.stderr, stream, ERRORS),
            command.ended.wait(),
        )
        stream.close(code=process.returncode, cap=command.cap)
        await asyncio.gather(feeding, abandoned)

    async def background(self, stream: Stream, argv: list[str], cwd: str) -> None:
        _LOGS.mkdir(exist_ok=True)
        command = await self.commands.start(
            argv, cwd=cwd, env=self._environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        )
        path = _LOGS / f"{command.process.pid}.log"
        output, _ = await _reader(command.process.stdout)
        # "x" opens nothing that was put there, such as a pipe that would block this process.
        with path.open("xb", buffering=0) as log:
            stream.close(pid=command.process.pid, log=str(path))
            while data := await output.read(CHUNK):
                if log.tell() > _LOG_BYTES:
                    log.truncate(log.seek(0))
                log.write(data)
            await command.ended.wait()
            cap = f", stopped for its use of {command.cap}" if command.cap else ""
            log.write(f"\n[ended with code {command.process.returncode}{cap}]\n".encode())

    async def ports(self, stream: Stream) -> None:
        stream.close(ports=sorted(proc.listening()))

    async def connect(self, stream: Stream, port: int) -> None:
        # With the network on, loopback may be the host's, whose servers are not ours to reach.
        await splice(stream, *await asyncio.open_connection(proc.listening()[port], port))


async def _reader(pipe: Any) -> tuple[asyncio.StreamReader, asyncio.ReadTransport]:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    return reader, transport


async def _writer(pipe: Any) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
    )
    return asyncio.StreamWriter(transport, protocol, None, loop)


async def _copy_pipe(pipe: Any, stream: Stream, *kind: int) -> None:
    reader, transport = await _reader(pipe)
    try:
        await copy_to_stream(reader, stream, *kind)
    finally:
        transport.close()


async def _serve() -> None:
    supervisor = Supervisor(**json.loads(sys.argv[1]))
    (reader, _), writer = await _reader(sys.stdin.buffer), await _writer(sys.stdout.buffer)
    listening, commands = (
        Multiplexer(reader, writer.write).listen(supervisor.on_open),
        supervisor.commands,
    )
    duties = [commands.watch_disk(), commands.watch(), listening]
    await asyncio.wait(map(asyncio.ensure_future, duties), return_when=asyncio.FIRST_COMPLETED)
    os._exit(0)  # The kernel ends every other process with this one.


def main() -> None:
    # It signals "every process", which must never mean those of the host.
    if os.getpid() != 1:
        sys.exit("The supervisor must be the first process of a sandbox.")
    asyncio.run(_serve())
