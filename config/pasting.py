"""Reads MCP servers from the JSON that their authors and other programs give."""

import json
import logging
from typing import Any

from .errors import InputError, one_line
from .outside import McpServer

log = logging.getLogger(__name__)

_EXAMPLE = '{"mcpServers": {"name": {"command": "…"}}}'
_OUR_NAMES = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "includeTools": "tools"}


def pasted_servers(pasted: str | bytes) -> dict[str, dict[str, Any]]:
    try:
        found = json.loads(pasted)
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not JSON like {_EXAMPLE}: {one_line(error)}.") from None
    if isinstance(found, dict):
        found = found.get("mcpServers", found.get("servers", found))
    if not (found and isinstance(found, dict) and all(isinstance(v, dict) for v in found.values())):
        raise InputError(f"That names no server. Give JSON like {_EXAMPLE}.")
    # A dot would split the name in a setting's key.
    return {name.replace(".", "-"): _server(name, fields) for name, fields in found.items()}


def _server(name: str, given: dict[str, Any]) -> dict[str, Any]:
    fields = {_OUR_NAMES.get(key, key): value for key, value in given.items() if value is not None}
    if fields.pop("enabled", True) is False:
        fields["disabled"] = True
    if foreign := sorted(fields.keys() - McpServer.model_fields.keys()):
        log.warning("%s: left out %s, which only other programs use.", name, ", ".join(foreign))
    return {key: value for key, value in fields.items() if key not in foreign}
