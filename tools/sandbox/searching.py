"""Finds files and lines in the workspace. It runs on the host, so no pattern may take long."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import regex

from ...config.errors import InputError
from .workspace import Workspace, WorkspaceEntry

SEARCH_SECONDS = 10
PATTERN_CHARS = 1_000

_REPEATS = 10_000
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GLOB_TOKEN = re.compile(r"\*\*/?|\[\w[\w-]*\]|\{[^{}]*\}|.")


class Search:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._end = workspace, time.monotonic() + SEARCH_SECONDS

    def files(self, glob: str) -> Iterator[WorkspaceEntry]:
        glob = glob.removeprefix("/workspace/").removeprefix("./")
        # As in .gitignore, a pattern with no folder in it matches in any folder.
        tokens = _GLOB_TOKEN.findall(glob if "/" in glob else f"**/{glob}")
        wanted = _compiled("".join(map(_as_regex, tokens)))
        with _in_time():
            for entry in self._workspace.files():
                if wanted.fullmatch(entry.path, timeout=self._left()):
                    yield entry

    def lines(self, pattern: str, glob: str) -> Iterator[tuple[str, int, str]]:
        wanted = _compiled(pattern)
        with _in_time():
            for path, text in self.texts(glob):
                for number, line in enumerate(text.splitlines(), 1):
                    if wanted.search(line, timeout=self._left(), concurrent=True):
                        yield path, number, line

    def texts(self, glob: str = "**") -> Iterator[tuple[str, str]]:
        for entry in self.files(glob):
            with suppress(InputError):  # It is not text.
                yield entry.path, self._workspace.read(entry.path)

    def _left(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds


@contextmanager
def _in_time() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise InputError("The search took too long. Narrow it.") from None


def _compiled(pattern: str) -> "regex.Pattern[str]":
    if len(pattern) > PATTERN_CHARS:
        raise InputError(f"A pattern may have {PATTERN_CHARS:,} characters.")
    # The engine unrolls counted repeats in memory, and verbose mode could disguise one.
    counts = re.findall(r"\{(\d+)", re.sub(r"\s", "", pattern))
    is_verbose = re.search(r"\(\?[\w-]*x", pattern)
    if is_verbose or math.prod(max(int(count), 1) for count in counts) > _REPEATS:
        raise InputError("The pattern is too complex. Leave out (?x) and large counts.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern is not valid: {error}.") from None


def _as_regex(token: str) -> str:
    if token[0] == "{" and len(token) > 1:
        return f"(?:{'|'.join(map(re.escape, token[1:-1].split(',')))})"
    if token[0] == "[" and len(token) > 1:
        return token
    return _WILDCARDS.get(token) or re.escape(token)
