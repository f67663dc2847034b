"""Adds up what the sandbox has stored. Few file systems can cap a folder, so it is watched."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

from . import proc

_BLOCK = 4096
_ENTRIES_AT_ONCE = 500
_LEFT_FREE = 256 << 20
"""Of the disk itself, so that the record can always be written."""
_SLACK = 1 << 20
"""What may still be written past the cap, so that a command can make room."""


class DiskQuota:
    def __init__(self, disk_mb: int, own: Sequence[str], shared: Sequence[str]) -> None:
        """All that is in the `own` folders counts, and what is added to the `shared` ones."""
        self._limit, self._own = disk_mb << 20, own
        self._shared = [each for each in shared if _is_writable(each)]
        self._devices = {os.stat(each).st_dev: each for each in (*own, *self._shared)}  # noqa: PTH116
        self._shared_at_first: int | None = None
        self._used = self._written = 0
        self._free = self._free_space()
        self._is_partly_hidden = False

    async def largest_file(self) -> int:
        """The limit on one file, for a command that is about to start."""
        if self._room() <= 0:  # Files may have been deleted since.
            self._used, self._free = min(self._used, await self._add_up()), self._free_space()
        return self._limit if self._room() > 0 else _SLACK

    async def has_outgrown(self) -> bool:
        """Whether the sandbox is past its cap and still growing.

        The disk's free space is quick to read, and says when the files are worth adding up.
        """
        before, self._free = self._free, self._free_space()
        for (space, files), (space_now, files_now) in zip(before, self._free):  # noqa: B905
            self._written += max(space - space_now, (files - files_now) * _BLOCK, 0)
        is_first = self._shared_at_first is None
        if not is_first and self._written < max(self._room(), _SLACK):
            return False
        used = await self._add_up()
        has_grown = not is_first and used > self._used + _SLACK
        if has_grown or is_first or used < self._used:
            self._used = used
        self._written = 0
        return has_grown and self._room() < 0

    def _room(self) -> int:
        return min([self._limit - self._used, *(space - _LEFT_FREE for space, _ in self._free)])

    def _free_space(self) -> list[tuple[int, int]]:
        """The bytes and the files that each disk has room for."""
        disks = map(os.statvfs, self._devices.values())
        return [(disk.f_bavail * disk.f_frsize, disk.f_favail) for disk in disks]

    async def _add_up(self) -> int:
        shared = await self._size_of(self._shared)
        if self._shared_at_first is None:
            self._shared_at_first = shared
        self._is_partly_hidden = False  # The owner's folders may hold some that are not ours.
        used = await self._size_of(self._own) + max(shared - self._shared_at_first, 0)
        used += proc.deleted_bytes(self._devices)
        # What a locked folder holds is not known, so all that the disk has lost is put down to it.
        return max(used, self._used + self._written) if self._is_partly_hidden else used

    async def _size_of(self, roots: Sequence[str]) -> int:
        waiting, linked, size, seen = list(roots), set(), 0, 0
        while waiting:
            try:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        with suppress(FileNotFoundError):
                            about = entry.stat(follow_symlinks=False)
                            if entry.is_dir(follow_symlinks=False):
                                waiting.append(entry.path)
                            elif about.st_nlink > 1:
                                if (about.st_dev, about.st_ino) in linked:
                                    continue
                                linked.add((about.st_dev, about.st_ino))
                            size += max(about.st_blocks * 512, _BLOCK)
                        seen += 1
                        if seen % _ENTRIES_AT_ONCE == 0:
                            await asyncio.sleep(0)
            except FileNotFoundError:
                continue
            except OSError:
                self._is_partly_hidden = True
        return size


def _is_writable(folder: str) -> bool:
    return os.access(folder, os.R_OK) and not os.statvfs(folder).f_flag & os.ST_RDONLY
