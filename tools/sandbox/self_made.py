"""The typed functions in /workspace/tools, as tools."""

import inspect
import json
import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from ...config.errors import InputError, one_line
from ..tool import Arguments, Tool, ToolContext
from .bridging import call_in_sandbox
from .running import FAMILY, risk_under
from .sandbox import Sandbox
from .signatures import Function, functions_in
from .workspace import Workspace, WorkspaceEntry

SCRIPT_BYTES = 200_000
SCHEMA_CHARS = 4_000
MOST_TOOLS = 40

_SCRIPT = re.compile(r"tools/[^\W_][\w-]{0,60}\.py")
_RESERVED = ("memory_", "personality_", "task_", "tool_search", "tool_run", "spawn_subagent")
_SOURCE = "the tools that you made"
_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)


@dataclass
class Made:
    tools: dict[str, list[Tool]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Both are by the script's path."""


class SelfMade:
    def __init__(
        self, workspace: Workspace, sandbox: Sandbox, taken: Callable[[], Collection[str]]
    ) -> None:
        """`taken` gives the names of the other tools, whose approvals a script must not inherit."""
        self._workspace, self._sandbox, self._taken = workspace, sandbox, taken
        self._read: dict[WorkspaceEntry, list[Tool] | str] = {}
        self._reading = threading.Lock()

    def now(self) -> Made:
        scripts = [e for e in self._workspace.files("tools", depth=1) if _SCRIPT.fullmatch(e.path)]
        with self._reading:
            known = self._read
            read = self._read = {e: known[e] if e in known else self._tools_of(e) for e in scripts}
        made, names = Made(), {*self._taken()} if read else set()
        most = len(names) + MOST_TOOLS
        for script, tools in read.items():
            if isinstance(tools, str):
                made.problems[script.path] = tools
            elif clash := names.intersection(tool.name for tool in tools):
                made.problems[script.path] = f"there is already a tool named {min(clash)}"
            elif len(names) + len(tools) > most:
                made.problems[script.path] = f"there may be {MOST_TOOLS} self-made tools"
            else:
                made.tools[script.path] = tools
                names.update(tool.name for tool in tools)
        return made

    def forget_what_was_read(self) -> None:
        """A file's time is too coarse to tell two quick writes apart."""
        with self._reading:
            self._read = {}

    def _tools_of(self, script: WorkspaceEntry) -> list[Tool] | str:
        try:
            functions = functions_in(self._workspace.read(script.path, SCRIPT_BYTES))
            last = {function.name: function for function in functions}
            return [self._tool(script.path, function) for function in last.values()]
        except Exception as error:  # noqa: BLE001 - whatever it is, only this script is lost
            return one_line(error, 160).rstrip(".")

    def _tool(self, path: str, function: Function) -> Tool:
        if not _NAME.fullmatch(function.name):
            raise InputError("a tool's name has up to 64 ASCII letters, digits and _")
        if function.name.startswith(_RESERVED):
            raise InputError(f"a tool's name may not begin with {', '.join(_RESERVED)}")

        def declared() -> None: ...

        context = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY, annotation=ToolContext)
        described: Any = declared
        described.__name__, described.__doc__ = function.name, function.description
        described.__signature__ = inspect.Signature([context, *function.parameters])
        risk = risk_under(self._sandbox.settings)
        tool = Tool.of(described, risk=risk, family=FAMILY, repeatable=True, written_in_code=None)
        if len(json.dumps(tool.parameters, allow_nan=False)) > SCHEMA_CHARS:
            raise InputError(f"the arguments of {function.name} take too long to describe")

        def parse(arguments: Arguments) -> Arguments:
            """Defaults are left to the script."""
            return {key: value for key, value in tool.parse(arguments).items() if key in arguments}

        async def call(context: ToolContext, arguments: Arguments) -> str:
            return await call_in_sandbox(self._sandbox, context, path, function.name, arguments)

        description = f"Self-made, in {path}. {function.description}".rstrip()
        return replace(tool, description=description, parse=parse, call=call, source=_SOURCE)
