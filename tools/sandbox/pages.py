"""The self-made apps: what a path of /workspace/web is, and running it if it is a script."""

import asyncio
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ...config.errors import InputError
from .backend import WORKSPACE, SandboxError
from .sandbox import Sandbox
from .workspace import Workspace

BODY_BYTES = 50_000_000
PAGE_SECONDS = 30
SERVER_START_SECONDS = 20

_AT_ONCE = 8
_RUNNER = "import webpage, sys; webpage.run_page(sys.argv[1])"
_HEADER = re.compile(r"^([\w-]+): ([^\x00-\x1f\x7f]*)$", re.M | re.ASCII)
_INDEXES = ("index.html", "index.py")


@dataclass(frozen=True)
class PageResponse:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class Pages:
    def __init__(self, workspace: Workspace, sandbox: Sandbox) -> None:
        self._workspace, self._sandbox = workspace, sandbox
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._starting = asyncio.Lock()

    def find(self, path: str) -> str | None:
        """The workspace file that answers for this address. Hidden files are not served."""
        is_folder = not path or path.endswith("/")
        names = _INDEXES if is_folder else [""]
        for name in names:
            with suppress(InputError):
                file = self._workspace.relative(f"web/{path}{name}")
                if file.startswith("web/") and not re.search(r"/[._]", file):
                    self._workspace.open(file).close()
                    return file
        return None

    def addresses(self) -> list[str]:
        """Where the apps begin: each top page, and each folder with an index."""
        found = []
        for entry in self._workspace.files("web", depth=2):
            folder, slash, name = entry.path.removeprefix("web/").rpartition("/")
            if name in _INDEXES:
                found.append(folder + slash)
            elif not folder and name.endswith((".html", ".py")):
                found.append(name)
        return [address for address in sorted(set(found)) if self.find(address)]

    async def ports(self) -> list[int]:
        """Those that a server listens on, or will when it is visited."""
        scripts = await asyncio.to_thread(lambda: [*self._workspace.files("servers", depth=1)])
        named = [re.fullmatch(r"servers/([0-9]{1,5})\.sh", each.path) for each in scripts]
        live = await process.ports() if (process := self._sandbox.running) else []
        return sorted({*live, *(int(each[1]) for each in named if each)})

    async def run(self, file: str, variables: Mapping[str, str], body: bytes) -> PageResponse:
        process, script = await self._sandbox.process(), f"{WORKSPACE}/{file}"
        async with self._slots:
            result = await process.run(
                ["python3", "-c", _RUNNER, script],
                seconds=min(PAGE_SECONDS, self._sandbox.settings.seconds),
                limit=BODY_BYTES,
                stdin=body,
                cwd=script.rpartition("/")[0],
                env=variables,
            )
        if not result.ok:
            errors = result.errors[-10_000:].decode(errors="replace")
            text = f"{file} failed. {result.ending}\n\n{errors}"
            return PageResponse(500, [("content-type", "text/plain; charset=utf-8")], text.encode())
        head, _, content = result.output.partition(b"\0")
        headers = [(key.lower(), value) for key, value in _HEADER.findall(head.decode("latin-1"))]
        named = dict(headers)
        given = re.match(r"[2-5][0-9][0-9]", named.get("status", ""))
        if "content-type" not in named:
            headers.append(("content-type", "text/html; charset=utf-8"))
        status = int(given[0]) if given else 303 if "location" in named else 200
        return PageResponse(status, [each for each in headers if each[0] != "status"], content)

    async def connect(self, port: int) -> socket.socket:
        process = await self._sandbox.process()
        if port not in await process.ports():
            async with self._starting:
                if port not in await process.ports():
                    await self._start_server(port)
        return await process.connect(port)

    async def _start_server(self, port: int) -> None:
        if port not in await self.ports():
            raise SandboxError(f"Nothing listens on port {port} in the sandbox.")
        process = await self._sandbox.process()
        pid, log = await self._sandbox.background(f"sh servers/{port}.sh")
        for _ in range(SERVER_START_SECONDS * 10):
            await asyncio.sleep(0.1)
            if port in await process.ports():
                return
        output = await self._sandbox.shell(f"kill -9 {pid} 2>/dev/null; tail -n 20 {log}")
        raise SandboxError(f"servers/{port}.sh did not open its port.\n{output.text}")
