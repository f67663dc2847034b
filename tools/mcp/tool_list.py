"""Reads a server's list of tools, so that a malformed tool costs only itself."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...config.errors import one_line
from ...config.limits import storable

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client import MCPMessage

DESCRIPTION_CHARS = 1_000
SCHEMA_CHARS = 20_000

_PAGES = 1_000
_NAME_CHARS = 64
_DEEPEST = 60
_UNTYPED_KEYS = {
    *("$schema", "$id", "$ref", "$defs", "definitions", "title", "description", "type"),
    *("properties", "required", "additionalProperties", "anyOf", "oneOf", "allOf"),
}
"""A schema with no type and only these is an object's. With others, it may be anything."""


@dataclass(frozen=True)
class ServerTool:
    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool


class _Malformed(Exception):
    """Says what is wrong with a tool, in words for the owner."""


class ToolLister:
    """Lists a server's tools. It is also the client's middleware, which mends each page before
    the SDK reads it: the SDK refuses a whole page for one fault."""

    def __init__(self, wanted: Collection[str] | None) -> None:
        self._wanted = wanted
        self._passed: set[str] = set()
        self._faults: dict[str, str] = {}

    async def read(self, client: "Client") -> tuple[list[ServerTool], dict[str, str]]:
        """The tools that can be used, and why each of the others cannot."""
        self._passed, self._faults = set(), {}
        found: dict[str, ServerTool] = {}
        cursor, seen = None, set()
        while client.server_capabilities.tools and len(seen) < _PAGES:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                read_only = bool(tool.annotations and tool.annotations.read_only_hint)
                listed = ServerTool(tool.name, tool.description or "", tool.input_schema, read_only)
                found.setdefault(tool.name, listed)
            if not (cursor := page.next_cursor) or cursor in seen:
                break
            seen.add(cursor)
        faults = dict.fromkeys(self._wanted or (), "the server has no such tool")
        faults |= dict.fromkeys(self._passed, "its schema breaks the protocol's rules for headers")
        faults |= self._faults
        left_out = {one_line(name, 100): faults[name] for name in sorted(faults.keys() - found)}
        return [found[name] for name in sorted(found)], left_out

    async def screen(
        self,
        message: "MCPMessage[Any]",
        call_next: Callable[["MCPMessage[Any]"], Awaitable[dict[str, Any]]],
    ) -> dict[str, Any]:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        kept = []
        for tool in result["tools"]:
            name = tool.get("name") if isinstance(tool, dict) else None
            if not (isinstance(name, str) and name and name == storable(name)):
                self._faults["(unnamed)"] = "it has no valid name"
            elif self._wanted is None or name in self._wanted:
                try:
                    kept.append(_sanitized(tool))
                    self._passed.add(name)
                except _Malformed as fault:
                    self._faults[name] = str(fault)
        return {**result, "tools": kept}


def tool_name(server: str, tool: str) -> str:
    """A name that providers accept, and that no other tool of any server has."""
    name = f"mcp__{server}__{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _NAME_CHARS and "__" not in f"{server}_":
        return name
    mark = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{safe[: _NAME_CHARS - 9]}_{mark}"


def _sanitized(tool: dict[str, Any]) -> dict[str, Any]:
    """Only the fields that are used, so that a fault in any other costs nothing."""
    description, annotations = tool.get("description"), tool.get("annotations")
    read_only = isinstance(annotations, dict) and annotations.get("readOnlyHint") is True
    if not isinstance(description, str):
        description = ""
    return {
        "name": tool["name"],
        "description": storable(description[:DESCRIPTION_CHARS]),
        "inputSchema": _object_schema(tool.get("inputSchema")),
        "annotations": {"readOnlyHint": read_only},
    }


def _object_schema(given: Any) -> dict[str, Any]:
    if given in (None, [], True):  # PHP writes an empty object as a list.
        given = {}
    if not isinstance(given, dict):
        raise _Malformed("its inputSchema is not a JSON object")
    kind = given.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    if not is_object and (kind is not None or given.keys() - _UNTYPED_KEYS):
        raise _Malformed('its inputSchema does not have the type "object"')
    properties = given.get("properties") or {}
    if not isinstance(properties, dict) or not all(
        isinstance(each, dict | bool) for each in properties.values()
    ):
        raise _Malformed("the properties of its inputSchema are not schemas")
    schema = {**given, "type": "object", "properties": properties}
    required = schema.pop("required", None)
    if isinstance(required, list):
        schema["required"] = [name for name in required if isinstance(name, str)]
    schema.pop("$schema", None)
    if _is_deeper(schema, _DEEPEST):
        raise _Malformed(f"its inputSchema is nested more than {_DEEPEST} deep")
    try:
        text = json.dumps(schema, ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise _Malformed("its inputSchema holds a number that JSON does not have") from None
    if len(text) > SCHEMA_CHARS:
        raise _Malformed(f"its inputSchema is longer than {SCHEMA_CHARS:,} characters")
    return json.loads(storable(text))


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)
