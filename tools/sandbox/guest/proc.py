"""What is running in the sandbox, read from /proc."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROC = Path("/proc")
_LISTENING = "0A"


class ProcessInfo(NamedTuple):
    parent: int
    threads: int
    kilobytes: int


def processes() -> dict[int, ProcessInfo]:
    """Every process but the supervisor."""
    found = {}
    for folder in _PROC.iterdir():
        if folder.name.isdigit() and folder.name != "1":
            with suppress(OSError, KeyError):  # It has just ended.
                found[int(folder.name)] = _described(folder)
    return found


def command_of(pid: int, running: dict[int, ProcessInfo], commands: Collection[int]) -> int | None:
    """The command that this process descends from, if that is still running."""
    for _ in running:
        if pid in commands:
            return pid
        if pid not in running:
            break
        pid = running[pid].parent
    return None


def listening() -> dict[int, str]:
    """The ports of the sandbox's own servers, each with the loopback address that it answers on."""
    own = {name for pid in processes() for name in _open_files(pid).values()}
    ports = {}
    for table in ("tcp6", "tcp"):
        with suppress(FileNotFoundError):
            for line in (_PROC / "net" / table).read_text().splitlines()[1:]:
                fields = line.split()
                if fields[3] == _LISTENING and f"socket:[{fields[9]}]" in own:
                    address, port = fields[1].split(":")
                    is_ipv4 = table == "tcp" or address.startswith("0000000000000000FFFF")
                    ports[int(port, 16)] = "127.0.0.1" if is_ipv4 else "::1"
    return ports


def unnamed_kilobytes(pid: int) -> int:
    """The size of its files that exist only in memory, which its status leaves out."""
    sizes = {}
    for path, name in _open_files(pid).items():
        if name.startswith("/memfd:"):
            with suppress(OSError):
                about = Path(path).stat()
                sizes[about.st_ino] = about.st_blocks // 2
    return sum(sizes.values())


def deleted_bytes(devices: Collection[int]) -> int:
    """The size of the files on these disks that have no name, and are still held open."""
    sizes = {}
    for pid in processes():
        for path in _open_files(pid):
            with suppress(OSError):
                about = Path(path).stat()
                if about.st_nlink == 0 and about.st_dev in devices:
                    sizes[about.st_dev, about.st_ino] = about.st_blocks * 512
    return sum(sizes.values())


def _open_files(pid: int) -> dict[str, str]:
    found = {}
    with suppress(OSError):
        for entry in list(os.scandir(f"/proc/{pid}/fd")):
            with suppress(OSError):
                found[entry.path] = os.readlink(entry.path)  # noqa: PTH115
    return found


def _described(folder: Path) -> ProcessInfo:
    status = _status(folder)
    threads = int(status[b"Threads"])
    if b"RssAnon" not in status and threads > 1:  # Its first thread has ended, but not the rest.
        status = _status(max((folder / "task").iterdir(), key=lambda t: t.name != folder.name))
    kilobytes = sum(int(status.get(key, b"0").split()[0]) for key in (b"RssAnon", b"RssShmem"))
    return ProcessInfo(int(status[b"PPid"]), threads, kilobytes)


def _status(folder: Path) -> dict[bytes, bytes]:
    lines = (folder / "status").read_bytes().split(b"\n")
    return {key: value for key, _, value in (line.partition(b":") for line in lines)}
