"""A call that the model makes through `tool_run`, of a tool that is not in its request.

The model's message is stored and replayed in that form, which is the only one that its provider
knows. All else reads the call that it stands for.
"""

import json

from ...models.chat import BROKEN_ARGUMENTS, Wire

TOOL_SEARCH, TOOL_RUN = "tool_search", "tool_run"


def real_call(function: Wire) -> tuple[str, str]:
    """The tool's name and its arguments as JSON, from a stored call's `function`."""
    if function["name"] != TOOL_RUN:
        return function["name"], function["arguments"]
    outer = json.loads(function["arguments"])
    name = outer.get("name")
    if not isinstance(name, str) or name == TOOL_RUN or outer.keys() - {"name", "arguments"}:
        return TOOL_RUN, function["arguments"]
    inner = outer.get("arguments")
    if isinstance(inner, str):
        try:
            inner = json.loads(inner.strip() or "null")
        except (ValueError, RecursionError):
            return name, BROKEN_ARGUMENTS
    if not isinstance(inner, dict | None):
        return name, BROKEN_ARGUMENTS
    return name, json.dumps(inner or {}, ensure_ascii=False)


def with_arguments(function: Wire, arguments: str) -> Wire:
    """The same call, in the same form, with other arguments for the real tool."""
    name, _ = real_call(function)
    if name != function["name"]:
        arguments = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return {**function, "arguments": arguments}
