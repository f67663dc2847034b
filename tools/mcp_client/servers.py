"""The owner's MCP servers. A turn is offered their tools as last seen, and waits for none."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from ...config.outside import McpServer
from ...config.paths import write_private
from ..images.album import Album
from ..tool import Arguments, Tool, ToolContext
from .connection import Connection
from .offers import Offer, tool_name
from .results import text_of

FIRST_WAIT_SECONDS = 10
"""For a server that has never been tried, once."""


@dataclass(frozen=True)
class ServerStatus:
    name: str
    problem: str | None
    tools: list[str]
    read_only: list[str]


class Servers:
    def __init__(self, folder: Path, album: Album) -> None:
        self._folder, self._album = folder, album
        self._connections: dict[str, Connection] = {}
        self._made: dict[Connection, tuple[list[Offer] | None, list[Tool]]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def prepare(self, wanted: Mapping[str, McpServer]) -> None:
        self._follow(wanted)
        for connection in self._connections.values():
            connection.refresh()
        if new := [each for each in self._connections.values() if each.offers is None]:
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_WAIT_SECONDS):
                    await asyncio.gather(*(each.refreshed() for each in new))
            for connection in new:
                connection.learn(connection.offers or [])

    async def check(self, wanted: Mapping[str, McpServer]) -> list[ServerStatus]:
        """Wait until each server has answered or failed."""
        self._follow(wanted)
        connections = list(self._connections.values())
        await asyncio.gather(*(each.refreshed() for each in connections))
        return [
            ServerStatus(
                each.name,
                each.problem,
                [tool_name(each.name, offer.name) for offer in _offered(each)],
                [tool_name(each.name, offer.name) for offer in _offered(each) if offer.read_only],
            )
            for each in connections
        ]

    def tools(self) -> Iterator[Tool]:
        """A server that is down keeps its tools, whose calls say so: the prompt stays cached."""
        made = {}
        for connection in list(self._connections.values()):
            offers, known = connection.offers, self._made.get(connection)
            if not known or known[0] is not offers:
                known = offers, [self._tool(connection, offer) for offer in offers or ()]
            made[connection] = known
        self._made = made
        return (tool for _, tools in made.values() for tool in tools)

    def _tool(self, connection: Connection, offer: Offer) -> Tool:
        return Tool(
            tool_name(connection.name, offer.name),
            offer.description,
            offer.parameters,
            partial(self._call, connection, offer),
            family=f"mcp:{connection.name}" if offer.read_only else None,
            repeatable=offer.read_only,
            source=f"{connection.name} (MCP server)",
        )

    async def close(self) -> None:
        self._follow({})
        await asyncio.gather(*self._closing)

    async def _call(
        self, connection: Connection, offer: Offer, context: ToolContext, arguments: Arguments
    ) -> str:
        result = await connection.call(offer, arguments)
        return await asyncio.to_thread(text_of, result, context, self._album, connection.name)

    def _follow(self, wanted: Mapping[str, McpServer]) -> None:
        for name, connection in list(self._connections.items()):
            if connection.settings != wanted.get(name):
                self._closing.add(task := asyncio.create_task(self._connections.pop(name).close()))
                task.add_done_callback(self._closing.discard)
        for name, settings in wanted.items():
            if name not in self._connections and not settings.disabled:
                path = self._folder / f"{_identity(name, settings)}.json"
                self._connections[name] = Connection(
                    name, settings, _read(path), partial(_write, path)
                )


def _offered(connection: Connection) -> list[Offer]:
    return [] if connection.problem else connection.offers or []


def _identity(name: str, settings: McpServer) -> str:
    """Changes with the settings, secret ones included."""
    whole = json.dumps([name, settings.model_dump()], default=lambda each: each.get_secret_value())
    return hashlib.sha256(whole.encode()).hexdigest()[:16]


def _read(path: Path) -> list[Offer] | None:
    try:
        return [Offer(**each) for each in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError):
        return None


def _write(path: Path, offers: list[Offer]) -> None:
    with suppress(OSError):  # Without the file, the next start only has to wait for the list.
        path.parent.mkdir(exist_ok=True)
        write_private(path, json.dumps([asdict(each) for each in offers]))
