"""A server's tools, made fit for a prompt: one that a provider rejects would fail every turn."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp import Client

DESCRIPTION_CHARS = 1_000
SCHEMA_CHARS = 20_000

_PAGES = 1_000
_NAME_CHARS = 64


@dataclass(frozen=True)
class Offer:
    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool


async def offers_of(client: "Client", wanted: Collection[str] | None) -> list[Offer]:
    found, cursor = {}, None
    for _ in range(_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        found |= {tool.name: tool for tool in page.tools if wanted is None or tool.name in wanted}
        if not (cursor := page.next_cursor):
            break
    return [
        Offer(
            name,
            (tool.description or "")[:DESCRIPTION_CHARS],
            tool.input_schema,
            bool(tool.annotations and tool.annotations.read_only_hint),
        )
        for name, tool in sorted(found.items())
        if len(json.dumps(tool.input_schema)) <= SCHEMA_CHARS
    ]


def tool_name(server: str, tool: str) -> str:
    """A name that providers accept, and that no other tool of any server has."""
    name = f"mcp__{server}__{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _NAME_CHARS and "__" not in f"{server}_":
        return name
    mark = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{safe[: _NAME_CHARS - 9]}_{mark}"
