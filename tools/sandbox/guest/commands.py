"""Starts commands, holds them to the caps, and leaves nothing of them behind."""

from __future__ import annotations

import asyncio
import ctypes
import os
import resource
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from . import proc
from .disk import DiskQuota

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36
_WATCH_SECONDS = 0.25
_NICENESS = 5

_prctl = ctypes.CDLL(None).prctl


class RunningCommand:
    def __init__(self, process: subprocess.Popen[Any]) -> None:
        self.process = process
        self.ended = asyncio.Event()
        self.cap: str | None = None
        """The cap that it was stopped for passing."""

    def kill(self) -> None:
        if not self.ended.is_set():
            _kill(self.process.pid)


class CommandRunner:
    def __init__(self, memory_mb: int, processes: int, disk: DiskQuota) -> None:
        self._memory_mb, self._processes, self._disk = memory_mb, processes, disk
        self._running: dict[int, RunningCommand] = {}
        self._busy = asyncio.Event()
        # Outside a user namespace, the kernel would count the owner's other processes too.
        self._counted_apart = "4294967295" not in Path("/proc/self/uid_map").read_text()
        # As process 1 it gets no signal that it does not handle; now it cannot be traced either.
        _prctl(_SET_DUMPABLE, 0, 0, 0, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    async def start(self, argv: list[str], **options: Any) -> RunningCommand:
        confine = partial(self._confine, await self._disk.largest_file())
        process = subprocess.Popen(argv, start_new_session=True, preexec_fn=confine, **options)
        # A container can fill up between two looks. The kernel must then pick this, not us.
        with suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        command = self._running[process.pid] = RunningCommand(process)
        self._busy.set()
        return command

    async def watch(self) -> None:
        """Check the sum of all processes while anything runs. The kernel limits only each one."""
        while await self._busy.wait():
            await asyncio.sleep(_WATCH_SECONDS)
            running = self._sweep()
            if not running:
                self._busy.clear()
            elif sum(each.threads for each in running.values()) >= self._processes:
                self._stop_all("processes")
            else:
                self._limit_memory(running)

    async def watch_disk(self) -> None:
        """Check the disk, apart from `watch`, which must not wait while many files are added up."""
        while True:
            if await self._disk.has_outgrown():
                self._stop_all("disk")
            await self._busy.wait()
            await asyncio.sleep(_WATCH_SECONDS)

    def _stop_all(self, cap: str) -> None:
        for command in self._running.values():
            command.cap = cap
        _kill(-1)  # All at once, which no chain of forks can outrun.

    def _confine(self, largest_file: int) -> None:
        # Orphans go to the command, not to process 1, so all that it starts stays below it.
        _prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        os.nice(_NICENESS)
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_DATA, self._memory_mb << 20)
        _limit(resource.RLIMIT_FSIZE, largest_file)
        if self._counted_apart:
            _limit(resource.RLIMIT_NPROC, self._processes + 1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if command := self._running.pop(ended[0], None):
                    command.process.returncode = os.waitstatus_to_exitcode(ended[1])
                    if command.process.returncode in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ):
                        command.cap = "disk"
                    command.ended.set()
        if not self._running:
            _kill(-1)
        else:
            self._sweep()

    def _sweep(self) -> dict[int, proc.ProcessInfo]:
        """Kill what has outlived its command."""
        running = proc.processes()
        for pid in running:
            # A parent that ended during the count leaves a gap, so only adopted ones are judged.
            if running[pid].parent == 1 and pid not in self._running:
                _kill(pid)
                _kill(-pid)
        return running

    def _limit_memory(self, running: dict[int, proc.ProcessInfo]) -> None:
        sizes = dict.fromkeys(self._running, 0)
        for pid, process in running.items():
            if owner := proc.command_of(pid, running, sizes):
                sizes[owner] += process.kilobytes + proc.unnamed_kilobytes(pid)
        if sum(sizes.values()) > self._memory_mb * 1024:
            largest = self._running[max(sizes, key=sizes.__getitem__)]
            largest.cap = "memory"
            largest.kill()


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
