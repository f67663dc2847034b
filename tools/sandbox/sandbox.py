"""An agent's sandbox: started when first needed, and kept warm."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ...config.errors import InputError
from ...config.paths import Home
from ...config.sections import SandboxSettings
from .attachments import AttachedFiles
from .backend import (
    HOME,
    RUNTIME,
    WORKSPACE,
    Mount,
    SandboxBackend,
    SandboxError,
    SandboxSpec,
    owner_mounts,
    state_folder,
)
from .bubblewrap import Bubblewrap
from .container import Container
from .libraries import library_mounts
from .process import CommandResult, SandboxProcess

COMMAND_BYTES = 100_000

_GUEST = Mount(Path(__file__).with_name("guest"), f"{RUNTIME}/guest")
_INSTALL_SECONDS = 1800


def choose_backend(home: Home, settings: SandboxSettings) -> SandboxBackend:
    if settings.backend == "off":
        raise SandboxError('The sandbox is switched off. Set sandbox.backend to "auto" to use it.')
    engines = [Container(engine, home, settings) for engine in ("podman", "docker")]
    problems = []
    for backend in [*engines, Bubblewrap(home)]:
        if settings.backend in ("auto", backend.name):
            if not (problem := backend.problem()):
                return backend
            problems.append(problem)
    raise SandboxError(
        f"Code runs only in a sandbox, and there is none: {'; '.join(problems)}. On any system, "
        f"you can install Podman or Docker and pull the image (`podman pull {settings.image}`)."
    )


class Sandbox:
    def __init__(self, home: Home, settings: SandboxSettings, zone: str = "UTC") -> None:
        self.home, self.settings, self._zone = home, settings, zone
        self._process: SandboxProcess | None = None
        self._starting = asyncio.Lock()

    @cached_property
    def backend(self) -> SandboxBackend:
        return choose_backend(self.home, self.settings)

    @property
    def running(self) -> SandboxProcess | None:
        return self._process if self._process and self._process.is_running else None

    async def process(self) -> SandboxProcess:
        async with self._starting:
            if not (process := self.running):
                await self.stop()
                process = self._process = await self._start(await asyncio.to_thread(self.spec))
            return process

    def spec(self, mounts: Sequence[Mount] | None = None) -> SandboxSpec:
        """What to start. `mounts` take the place of the workspace and the owner's folders."""
        settings, packages = self.settings, state_folder(self.home) / "home"
        packages.mkdir(parents=True, exist_ok=True)
        if mounts is None:
            workspace = Mount(self.home.workspace, WORKSPACE, writable=True)
            attached = AttachedFiles(self.home).mount()
            mounts = [workspace, attached, *library_mounts(), *owner_mounts(self.home, settings)]
        everything = [_GUEST, Mount(packages, HOME, writable=True), *mounts]
        caps = (settings.memory_mb, settings.processes, settings.disk_mb)
        return SandboxSpec(everything, settings.network, *caps)

    @asynccontextmanager
    async def separate(self, spec: SandboxSpec) -> AsyncIterator[SandboxProcess]:
        """A second sandbox, so that what it is granted reaches no process of the first."""
        process = await self._start(spec)
        try:
            yield process
        finally:
            await process.stop()

    async def shell(
        self, command: str, seconds: float | None = None, network: bool = False
    ) -> CommandResult:
        argv, limit = _in_shell(f"exec 2>&1; {command}"), self.settings.output_bytes
        seconds = min(seconds or self.settings.seconds, self.settings.seconds)
        if self.settings.network or not network:
            return await (await self.process()).run(argv, seconds=seconds, limit=limit)
        spec = replace(await asyncio.to_thread(self.spec), network=True)
        async with self.separate(spec) as process:
            return await process.run(argv, seconds=seconds, limit=limit)

    async def background(self, command: str) -> tuple[str, str]:
        # Without `wait`, a command that ends in & would end at once, and take its server along.
        return await (await self.process()).background(_in_shell(f"{command}\nwait"))

    async def install(self, packages: Sequence[str]) -> CommandResult:
        """Install Debian packages in the container."""
        backend = await asyncio.to_thread(lambda: self.backend)
        if not isinstance(backend, Container):
            raise SandboxError(backend.how_to_install(" ".join(packages)))
        script = 'apt-get update -qq && apt-get install -qqy --no-install-recommends -- "$@"'
        spec = replace(self.spec(), mounts=[_GUEST], network=True, as_root=True)
        async with self.separate(spec) as process:
            argv, limit = ["sh", "-c", script, "install", *packages], 10_000_000
            return await process.run(argv, seconds=_INSTALL_SECONDS, limit=limit, cwd="/")

    async def reset(self) -> None:
        """Drop every installed package. The workspace stays."""
        await self.stop()
        await asyncio.to_thread(lambda: self.backend.reset())
        if (packages := state_folder(self.home) / "home").exists():
            await asyncio.to_thread(shutil.rmtree, packages)

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.stop()

    async def _start(self, spec: SandboxSpec) -> SandboxProcess:
        launch = await asyncio.to_thread(lambda: self.backend.launch(spec))
        return await SandboxProcess.start(launch, spec, self._zone)


def _in_shell(command: str) -> list[str]:
    if len(command.encode(errors="replace")) > COMMAND_BYTES:
        raise InputError(f"A command may have {COMMAND_BYTES:,} bytes. Put it in a file.")
    # Models write for bash, which some images lack.
    return ["sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; eval "$0"', command]
