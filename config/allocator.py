"""Keeps glibc's allocator from holding on to memory that a long-running process has freed."""

import ctypes
import sys

_M_ARENA_MAX = -8


def use_one_arena() -> None:
    """Have all threads allocate from one heap. It is for a process of our own, at its start.

    Otherwise there are eight heaps a core, and each grows to the most that a turn ever took of it.
    """
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
