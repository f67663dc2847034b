"""The typed functions in /workspace/tools as tools, and the bridge that answers them."""

import ast
import asyncio
import inspect
import json
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from inspect import Parameter
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ...config.errors import EverthreadError, InputError, one_line
from ...config.limits import storable
from ...record.runs.run import TierName
from ..tool import Arguments, Host, Tool, ToolContext
from .backend import WORKSPACE
from .guest.wire import DATA, ERRORS, Stream
from .process import CommandResult
from .sandbox import Sandbox
from .tools import FAMILY, risk_under
from .workspace import Workspace, WorkspaceEntry

SCRIPT_BYTES = 200_000
SCHEMA_CHARS = 4_000
MOST_TOOLS = 40
DESCRIPTION_CHARS = 600
TEXT_CHARS = 20_000
WAIT_SECONDS = 3600
MOST_USES = {"send_message": 100, "next_message": 100, "send_thinking": 1000, "spawn_subagent": 10}

_REQUEST_BYTES = 13 * TEXT_CHARS
_RUNNER = "import bridge, sys; bridge.run_tool(*sys.argv[1:])"
_SCRIPT = re.compile(r"tools/[^\W_][\w-]{0,60}\.py")
_RESERVED = ("memory_", "personality_", "task_", "tool_search", "tool_run", "spawn_subagent")
_SOURCE = "the tools that you made"
_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)
_PLAIN = {"str": str, "int": int, "float": float, "bool": bool, "Any": Any}
_PLAIN |= {"list": list[Any], "List": list[Any], "dict": dict, "Dict": dict}


@dataclass(frozen=True)
class ScriptFunction:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    """One whose default only the script can work out has None for it."""


@dataclass
class ScriptScan:
    """The tools that the workspace's scripts give, and why others give none."""

    tools: dict[str, list[Tool]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Both are by the script's path."""


class SelfMadeTools:
    def __init__(
        self, workspace: Workspace, sandbox: Sandbox, taken: Callable[[], Collection[str]]
    ) -> None:
        """`taken` gives the names of the other tools, whose approvals a script must not inherit."""
        self._workspace, self._sandbox, self._taken = workspace, sandbox, taken
        self._read: dict[WorkspaceEntry, list[Tool] | str] = {}
        self._reading = threading.Lock()

    def scan(self) -> ScriptScan:
        scripts = [e for e in self._workspace.files("tools", depth=1) if _SCRIPT.fullmatch(e.path)]
        with self._reading:
            known = self._read
            read = self._read = {e: known[e] if e in known else self._tools_of(e) for e in scripts}
        scan, names = ScriptScan(), {*self._taken()} if read else set()
        most = len(names) + MOST_TOOLS
        for script, tools in read.items():
            if isinstance(tools, str):
                scan.problems[script.path] = tools
            elif clash := names.intersection(tool.name for tool in tools):
                scan.problems[script.path] = f"there is already a tool named {min(clash)}"
            elif len(names) + len(tools) > most:
                scan.problems[script.path] = f"there may be {MOST_TOOLS} self-made tools"
            else:
                scan.tools[script.path] = tools
                names.update(tool.name for tool in tools)
        return scan

    def clear_cache(self) -> None:
        """Call it after a write: a file's time is too coarse to tell two quick ones apart."""
        with self._reading:
            self._read = {}

    def _tools_of(self, script: WorkspaceEntry) -> list[Tool] | str:
        try:
            functions = _functions_in(self._workspace.read(script.path, SCRIPT_BYTES))
            last = {function.name: function for function in functions}
            return [self._tool(script.path, function) for function in last.values()]
        except Exception as error:  # noqa: BLE001 - whatever it is, only this script is lost
            return one_line(error, 160).rstrip(".")

    def _tool(self, path: str, function: ScriptFunction) -> Tool:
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
            return await _call_in_sandbox(self._sandbox, context, path, function.name, arguments)

        description = f"Self-made, in {path}. {function.description}".rstrip()
        return replace(tool, description=description, parse=parse, call=call, source=_SOURCE)


class _BridgeRequest(BaseModel):
    do: Literal["send_message", "send_thinking", "next_message", "spawn_subagent"]
    text: Annotated[str, Field(max_length=TEXT_CHARS)] = ""
    seconds: Annotated[float, Field(ge=0, le=WAIT_SECONDS)] = 0
    tier: TierName = "main"
    tools: list[str] | None = None


async def _call_in_sandbox(
    sandbox: Sandbox, context: ToolContext, path: str, name: str, arguments: Arguments
) -> str:
    context.external = True  # Already, so that a subagent is as wary as the turn will be.
    process, limit = await sandbox.process(), sandbox.settings.output_bytes
    stream = process.open(["python3", "-c", _RUNNER, f"{WORKSPACE}/{path}", name])
    output, asked, stopped, bridge = bytearray(), b"", None, _Bridge(context.host, stream)
    try:
        async with asyncio.timeout(sandbox.settings.seconds) as clock:
            await bridge.reply(arguments)
            async for kind, data in stream.frames():
                if kind == ERRORS:
                    output += data
                elif kind == DATA:
                    *requests, asked = (asked + data).split(b"\n")
                    for request in requests:
                        await bridge.answer(request, clock)
                if len(output) > limit or len(asked) > _REQUEST_BYTES:
                    stopped = "output"
                    break
    except TimeoutError:
        stopped = "time"
    finally:
        stream.close()
    if stopped:
        await process.check()
    result = CommandResult.of(stream, bytes(output[:limit]), b"", stopped)
    if not result.ok:
        raise InputError(f"{path} failed:\n{result.text}")
    return result.text or "[Done.]"


class _Bridge:
    def __init__(self, host: Host, stream: Stream) -> None:
        self._host, self._stream = host, stream
        self._used: Counter[str] = Counter()

    async def reply(self, value: object) -> None:
        await self._stream.send(json.dumps(value).encode() + b"\n")

    async def answer(self, line: bytes, clock: asyncio.Timeout) -> None:
        try:
            await self.reply(
                {"value": await self._do(_BridgeRequest.model_validate_json(line), clock)}
            )
        except ValidationError as error:
            fault = error.errors()[0]
            await self.reply({"error": f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"})
        except EverthreadError as error:
            await self.reply({"error": str(error)})

    async def _do(self, request: _BridgeRequest, clock: asyncio.Timeout) -> str | None:
        self._used[request.do] += 1
        if self._used[request.do] > MOST_USES[request.do]:
            raise InputError(f"One call may use {request.do} {MOST_USES[request.do]} times.")
        text = storable(request.text)
        if request.do == "send_thinking":
            return self._host.think(text)
        if request.do != "next_message" and not text.strip():
            raise InputError("The text is empty.")
        if request.do == "send_message":
            return await self._host.say(text)
        # Time spent waiting for the owner or a subagent is not the script's.
        now = asyncio.get_running_loop().time
        left = (clock.when() or 0) - now()
        clock.reschedule(None)
        try:
            if request.do == "next_message":
                return await self._host.next_message(request.seconds)
            return await self._host.subagent(text, request.tier, request.tools)
        finally:
            clock.reschedule(now() + left)


def _functions_in(source: str) -> list[ScriptFunction]:
    """The public functions, from the syntax alone: none of the script runs. Raises InputError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source.removeprefix("\ufeff"))
        return [
            _function(each)
            for each in module.body
            if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
            and not each.name.startswith("_")
        ]
    except SyntaxError as error:
        raise InputError(f"line {error.lineno}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise InputError("it is nested too deeply") from None


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef) -> ScriptFunction:
    given, where = node.args, f"line {node.lineno}"
    if given.vararg or given.kwarg or given.posonlyargs:
        raise InputError(f"{where}: a tool takes named arguments only")
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    parameters = []
    for argument, default in zip(
        [*given.args, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True
    ):
        try:
            annotation = _type(argument.annotation)
        except (TypeError, SyntaxError):
            raise InputError(
                f"{where}: each argument needs a type made of str, int, float, bool, list, dict, "
                "Literal and None. A helper's name begins with _"
            ) from None
        value = Parameter.empty if default is None else _constant(default)
        parameters.append(
            Parameter(argument.arg, Parameter.KEYWORD_ONLY, default=value, annotation=annotation)
        )
    description = (ast.get_docstring(node) or "")[:DESCRIPTION_CHARS]
    return ScriptFunction(node.name, description, tuple(parameters))


def _type(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.Constant(value=str(quoted)):
            return _type(ast.parse(quoted, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _type(node.left) | _type(node.right)
        case ast.Subscript(slice=ast.Tuple(elts=inner)):
            return _generic(_name(node.value), inner)
        case ast.Subscript():
            return _generic(_name(node.value), [node.slice])
        case _ if _name(node) in _PLAIN:
            return _PLAIN[_name(node)]
    raise TypeError


def _generic(name: str, inner: list[ast.expr]) -> Any:
    match name.lower(), inner:
        case "literal", [_, *_]:
            return Literal[tuple(map(_constant, inner))]  # pyright: ignore
        case "list" | "sequence", [item]:
            return list[_type(item)]
        case "dict" | "mapping", [_, value]:
            return dict[str, _type(value)]
        case "optional", [item]:
            return _type(item) | None
        case "union", _:
            return reduce(or_, map(_type, inner))
        case "annotated", [item, *_]:
            return _type(item)
    raise TypeError


def _name(node: ast.expr | None) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _constant(node: ast.expr) -> str | float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, str | int | float) else None
