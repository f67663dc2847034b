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
        self._box: SandboxProcess | None = None
        self._starting = asyncio.Lock()

    @cached_property
    def backend(self) -> SandboxBackend:
        return choose_backend(self.home, self.settings)

    @property
    def running(self) -> SandboxProcess | None:
        return self._box if self._box and self._box.is_running else None

    async def box(self) -> SandboxProcess:
        async with self._starting:
            if not (box := self.running):
                await self.stop()
                box = self._box = await self._start(await asyncio.to_thread(self.plan))
            return box

    def plan(self, mounts: Sequence[Mount] | None = None) -> SandboxSpec:
        """With `mounts`, it has those in place of the workspace and the owner's folders."""
        settings, packages = self.settings, state_folder(self.home) / "home"
        packages.mkdir(parents=True, exist_ok=True)
        if mounts is None:
            workspace = Mount(self.home.workspace, WORKSPACE, writable=True)
            mounts = [workspace, *owner_mounts(self.home, settings)]
        everything = [_GUEST, Mount(packages, HOME, writable=True), *mounts]
        caps = (settings.memory_mb, settings.processes, settings.disk_mb)
        return SandboxSpec(everything, settings.network, *caps)

    @asynccontextmanager
    async def apart(self, plan: SandboxSpec) -> AsyncIterator[SandboxProcess]:
        """A second sandbox, so that what it is granted reaches no process of the first."""
        box = await self._start(plan)
        try:
            yield box
        finally:
            await box.stop()

    async def shell(
        self, command: str, seconds: float | None = None, network: bool = False
    ) -> CommandResult:
        argv, limit = _in_shell(f"exec 2>&1; {command}"), self.settings.output_bytes
        seconds = min(seconds or self.settings.seconds, self.settings.seconds)
        if self.settings.network or not network:
            return await (await self.box()).run(argv, seconds=seconds, limit=limit)
        async with self.apart(replace(await asyncio.to_thread(self.plan), network=True)) as box:
            return await box.run(argv, seconds=seconds, limit=limit)

    async def background(self, command: str) -> tuple[str, str]:
        # Without `wait`, a command that ends in & would end at once, and take its server along.
        return await (await self.box()).background(_in_shell(f"{command}\nwait"))

    async def install(self, packages: Sequence[str]) -> CommandResult:
        """Install Debian packages in the container."""
        backend = await asyncio.to_thread(lambda: self.backend)
        if not isinstance(backend, Container):
            raise SandboxError(backend.how_to_install(" ".join(packages)))
        script = 'apt-get update -qq && apt-get install -qqy --no-install-recommends -- "$@"'
        plan = replace(self.plan(), mounts=[_GUEST], network=True, as_root=True)
        async with self.apart(plan) as box:
            argv, limit = ["sh", "-c", script, "install", *packages], 10_000_000
            return await box.run(argv, seconds=_INSTALL_SECONDS, limit=limit, cwd="/")

    async def reset(self) -> None:
        """Drop every installed package. The workspace stays."""
        await self.stop()
        await asyncio.to_thread(lambda: self.backend.reset())
        if (packages := state_folder(self.home) / "home").exists():
            await asyncio.to_thread(shutil.rmtree, packages)

    async def stop(self) -> None:
        box, self._box = self._box, None
        if box:
            await box.stop()

    async def _start(self, plan: SandboxSpec) -> SandboxProcess:
        launch = await asyncio.to_thread(lambda: self.backend.launch(plan))
        return await SandboxProcess.start(launch, plan, self._zone)


def _in_shell(command: str) -> list[str]:
    if len(command.encode(errors="replace")) > COMMAND_BYTES:
        raise InputError(f"A command may have {COMMAND_BYTES:,} bytes. Put it in a file.")
    # Models write for bash, which some images lack.
    return ["sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; eval "$0"', command]
