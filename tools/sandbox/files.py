"""The tools for the workspace's files."""

import difflib
import re
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from ...config.errors import InputError
from ..tool import Risk, Tool, ToolContext
from .running import FAMILY
from .searching import Search
from .sent import keep_copy
from .workspace import Workspace

LISTED = 200
_LINE_CHARS = 300
_READ_CHARS = 50_000


class FileTools:
    def __init__(self, workspace: Workspace, sent: Path, remark: Callable[[str], str]) -> None:
        """`remark` gives what the model should know about a file that it has just written."""
        self._workspace, self._sent, self._remark = workspace, sent, remark

    def tools(self, writing: Risk) -> list[Tool]:
        readers = (self.file_read, self.file_grep, self.file_glob, self.file_send)
        return [
            *(Tool.of(each, risk="read", repeatable=True) for each in readers),
            *(
                Tool.of(each, risk=writing, family=FAMILY, repeatable=True)
                for each in (self.file_write, self.file_edit)
            ),
        ]

    def file_read(self, context: ToolContext, path: str, from_line: int = 1) -> str:
        """Read a text file in /workspace."""
        lines = self._workspace.read(path).splitlines(keepends=True)
        first, shown, room = max(from_line, 1), [], _READ_CHARS
        for line in lines[first - 1 :]:
            if shown and len(line) > room:
                last = first + len(shown) - 1
                return f"{''.join(shown)}[Lines {first}-{last} of {len(lines)}.]"
            shown.append(line)
            room -= len(line)
        return "".join(shown) or f"[The file has {len(lines)} lines.]"

    def file_write(self, context: ToolContext, path: str, text: str) -> str:
        """Create or replace a file in /workspace."""
        self._workspace.write(path, text)
        path = self._workspace.relative(path)
        return f"Wrote {path}. {self._remark(path)}".rstrip()

    def file_edit(
        self, context: ToolContext, path: str, old: str, new: str, everywhere: bool = False
    ) -> str:
        """Replace exact text in a file in /workspace."""
        before = self._workspace.read(path)
        if "\n" not in before.replace("\r\n", "") and "\r\n" in before:
            old, new = (re.sub(r"\r?\n", "\r\n", each) for each in (old, new))
        if not (count := before.count(old) if old else 0):
            raise InputError(f"{path} does not hold that text. Read it again.")
        if count > 1 and not everywhere:
            raise InputError(f"{path} holds it {count} times. Quote more, or set `everywhere`.")
        self._workspace.write(path, after := before.replace(old, new))
        path = self._workspace.relative(path)
        diff = diff_of(path, before, after)
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", diff)))
        return f"{fence}diff\n{diff}{fence}\n{self._remark(path)}".rstrip()

    def file_glob(self, context: ToolContext, pattern: str = "**") -> str:
        """List files in /workspace, such as web/**/*.py."""
        found = Search(self._workspace).files(pattern)
        return _listed(f"{each.path} ({each.size:,} bytes)" for each in found)

    def file_grep(self, context: ToolContext, pattern: str, glob: str = "**") -> str:
        """Find lines in /workspace by regular expression."""
        found = Search(self._workspace).lines(pattern, glob)
        return _listed(f"{path}:{number}: {line[:_LINE_CHARS]}" for path, number, line in found)

    def file_send(self, context: ToolContext, path: str) -> str:
        """Attach a file in /workspace to your reply."""
        copy = keep_copy(self._workspace, path, self._sent, context.run.id)
        context.files.append(copy)
        return f"{copy.name} will go with your reply."


def diff_of(path: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(
        before.splitlines(keepends=True), after.splitlines(keepends=True), f"a/{path}", f"b/{path}"
    )
    return "".join(line.rstrip("\r\n") + "\n" for line in lines)


def _listed(lines: Iterable[str]) -> str:
    found = list(islice(lines, LISTED + 1))
    more = ["[There are more. Narrow the search.]"] * (len(found) > LISTED)
    return "\n".join(found[:LISTED] + more) or "[Nothing matches.]"
