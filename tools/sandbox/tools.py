"""The tools that run commands and work on the workspace's files, and copies of sent files."""

import difflib
import re
import secrets
import shutil
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from ...config.errors import InputError
from ...config.sections import SandboxSettings
from ...record.database import Record
from ...record.items import load_items
from ...record.runs import ledger
from ..tool import Arguments, Risk, Tool, ToolContext
from .sandbox import Sandbox
from .workspace import Workspace, WorkspaceSearch

FAMILY = "sandbox"
SENT_BYTES = 50_000_000
LISTED = 200

_LINE_CHARS = 300
_READ_CHARS = 50_000
_COPIES = "[0-9]*/*/*"


def risk_under(settings: SandboxSettings) -> Risk:
    """The risk of anything that runs code, or writes a file that an app or a server may run."""
    return "outward" if settings.network or settings.writable else "contained"


def exec_tool(sandbox: Sandbox) -> Tool:
    async def sandbox_exec(
        context: ToolContext, command: str, background: bool = False, network: bool = False
    ) -> str:
        """Run a shell command in your sandbox, in /workspace. Files and packages persist.
        Attached files are in attachments/. Python has pandas and matplotlib.
        Servers need `background`. `network` asks the owner to allow it for this command."""
        if not background:
            return (await sandbox.shell(command, network=network)).text or "[No output.]"
        if network and not sandbox.settings.network:
            raise InputError("A background process has the network only if the owner turns it on.")
        pid, log = await sandbox.background(command)
        return f"Started process {pid}. Its output goes to {log}. `kill -9 {pid}` stops it."

    def risk(arguments: Arguments) -> Risk:
        return "outward" if arguments.get("network") else risk_under(sandbox.settings)

    return Tool.of(sandbox_exec, risk=risk, family=FAMILY, repeatable=True, core=True)


class FileTools:
    def __init__(self, workspace: Workspace, sent: Path, remark: Callable[[str], str]) -> None:
        """`remark` gives what the model should know about a file that it has just written."""
        self._workspace, self._sent, self._remark = workspace, sent, remark

    def tools(self, writing: Risk) -> list[Tool]:
        tool = partial(Tool.of, repeatable=True, category="workspace files")
        readers = (self.file_read, self.file_grep, self.file_glob, self.file_send)
        writers = (self.file_write, self.file_edit)
        return [
            *(tool(each, risk="read") for each in readers),
            *(tool(each, risk=writing, family=FAMILY) for each in writers),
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
        found = WorkspaceSearch(self._workspace).files(pattern)
        return _listed(f"{each.path} ({each.size:,} bytes)" for each in found)

    def file_grep(self, context: ToolContext, pattern: str, glob: str = "**") -> str:
        """Find lines in /workspace by regular expression."""
        found = WorkspaceSearch(self._workspace).lines(pattern, glob)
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
    if len(found) > LISTED:
        found[-1] = "[There are more. Narrow the search.]"
    return "\n".join(found) or "[Nothing matches.]"


def keep_copy(workspace: Workspace, path: str, sent: Path, run_id: int) -> Path:
    """Copy a file to be sent. It is read later, when the sandbox could have made it a link."""
    data = workspace.read_bytes(path, SENT_BYTES)
    copy = sent / str(run_id) / secrets.token_hex(4) / Path(workspace.relative(path)).name
    copy.parent.mkdir(parents=True)
    copy.write_bytes(data)
    return copy


def copies_holding(sent: Path, holds: Callable[[str], bool]) -> dict[str, str]:
    """For each copy that holds it in its name or its text, a key and a line to show."""
    return {
        _key(copy): f"the file {copy.name}, which was sent with a reply"
        for copy in sent.glob(_COPIES)
        if holds(f"{copy.name}\n{copy.read_text(encoding='utf-8', errors='ignore')}")
    }


def drop_copies(sent: Path, keys: Collection[str]) -> None:
    for copy in list(sent.glob(_COPIES)):
        if _key(copy) in keys:
            shutil.rmtree(copy.parent)


def drop_erased(sent: Path, record: Record) -> None:
    """Remove the copies of each turn whose message or reply has been erased."""
    for folder in sent.glob("[0-9]*"):
        with record.read() as db:
            run = ledger.find(db, int(folder.name))
            ids = [run.id, run.reply_id or run.id] if run else []
            texts = [item.text for item in load_items(db, ids).values()]
        if not run or None in texts:
            shutil.rmtree(folder)


def _key(copy: Path) -> str:
    return f"sent:{copy.parent.name}"
