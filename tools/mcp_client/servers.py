"""The owner's MCP servers. A turn is offered their tools as last seen, and waits for none."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ...config.errors import InputError
from ...config.outside import McpServer
from ...config.paths import Home
from ..images.album import Album
from ..tool import Arguments, Tool, ToolContext
from .connection import Connection
from .last_seen import LastSeen, LastSeenFile, sign_in_advice, tokens_folder
from .offers import Offer, tool_name
from .results import text_of

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

    from .oauth import SignIn

FIRST_WAIT_SECONDS = 10
"""For a server that has never been tried, once."""

Wanted = Mapping[str, McpServer]


@dataclass(frozen=True)
class ServerStatus:
    name: str
    problem: str | None
    tools: list[str]
    read_only: list[str]
    left_out: dict[str, str]
    """Why, by the tool's name."""
    needs_sign_in: bool
    signed_in: bool


class Servers:
    def __init__(self, home: Home, album: Album) -> None:
        self._home, self._album = home, album
        self._connections: dict[str, Connection] = {}
        self._made: dict[Connection, tuple[LastSeen | None, list[Tool]]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._sign_ins: dict[str, SignIn] = {}

    async def prepare(self, wanted: Wanted) -> None:
        self._follow(wanted)
        for connection in self._connections.values():
            connection.refresh()
        if new := [each for each in self._connections.values() if each.seen is None]:
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_WAIT_SECONDS):
                    await asyncio.gather(*(each.refreshed() for each in new))
            for connection in new:
                connection.learn(connection.seen or LastSeen())

    async def check(self, wanted: Wanted) -> list[ServerStatus]:
        """Wait until each server has answered or failed."""
        self._follow(wanted)
        return await asyncio.gather(*map(self._status, list(self._connections.values())))

    def tools(self) -> Iterator[Tool]:
        """A server that is down keeps its tools, whose calls say so: the prompt stays cached."""
        made = {}
        for connection in list(self._connections.values()):
            seen, known = connection.seen, self._made.get(connection)
            if not known or known[0] is not seen:
                known = seen, [self._tool(connection, offer) for offer in connection.offers]
            made[connection] = known
        self._made = made
        return (tool for _, tools in made.values() for tool in tools)

    def notices(self) -> Iterator[str]:
        """What the owner should know of each server, as last seen."""
        for each in list(self._connections.values()):
            if each.seen:
                yield from notices_of(each.name, each.seen)
            if each.problem and not (each.seen and each.seen.refusal):
                yield f"The MCP server {each.name} is down: {each.problem}"

    def locked(self) -> list[str]:
        """The servers that show no tools until the owner signs in."""
        connections = list(self._connections.values())
        return [c.name for c in connections if c.seen and c.seen.refusal and not c.offers]

    async def start_sign_in(self, wanted: Wanted, name: str) -> str:
        """The address that the owner must open."""
        connection = self._connection(wanted, name)
        auth = await self._auth_to_sign_in(connection)
        from .oauth import SignIn

        if earlier := self._sign_ins.get(name):
            earlier.end(f"A newer sign-in to {name} has begun.")
        await connection.tried_again()  # Its refusal says where to sign in, and for what.
        refusal = connection.seen and connection.seen.refusal
        if connection.problem and not refusal:
            raise InputError(f"The MCP server {name} is down: {connection.problem}")
        self._sign_ins[name] = sign_in = SignIn(name, auth)
        sign_in.outcome.add_done_callback(lambda done: done.result() or self._start_anew(name))
        return await sign_in.start(connection.settings.callback_port, refusal)

    async def finish_sign_in(
        self, wanted: Wanted, name: str, address: str, *, wait: bool
    ) -> ServerStatus:
        if not (sign_in := self._sign_ins.get(name)):
            raise InputError(f"No sign-in to {name} is under way. Start one.")
        if address.strip() and not sign_in.outcome.done():
            await sign_in.finish(address)
        if not (wait or sign_in.outcome.done()):
            raise InputError("The sign-in has not ended yet. Finish it, or paste its address.")
        if problem := await asyncio.shield(sign_in.outcome):
            raise InputError(problem)
        await asyncio.sleep(0)  # Lets the outcome's callback replace the connection.
        return await self._status(self._connection(wanted, name))

    async def sign_out(self, wanted: Wanted, name: str) -> bool:
        """Delete the server's tokens. True if their issuer has also revoked them."""
        auth = await self._auth(self._connection(wanted, name))
        from .oauth import explained

        with explained(f"The sign-out of {name} failed"):
            if not (auth and await auth.get_tokens()):
                raise InputError(f"You are not signed in to {name}.")
            revoked = await auth.delete_tokens()
        self._start_anew(name)
        await self._connection(wanted, name).refreshed()
        return revoked

    async def close(self) -> None:
        for sign_in in self._sign_ins.values():
            sign_in.end("The agent was closed.")
        self._follow({})
        await asyncio.gather(*self._closing)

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

    async def _call(
        self, connection: Connection, offer: Offer, context: ToolContext, arguments: Arguments
    ) -> str:
        result = await connection.call(offer, arguments)
        return await asyncio.to_thread(text_of, result, context, self._album, connection.name)

    async def _status(self, connection: Connection) -> ServerStatus:
        await connection.refreshed()
        name, seen = connection.name, connection.seen or LastSeen()
        offers = [] if connection.problem else seen.offers
        return ServerStatus(
            name,
            connection.problem,
            [tool_name(name, offer.name) for offer in offers],
            [tool_name(name, offer.name) for offer in offers if offer.read_only],
            seen.left_out,
            needs_sign_in=seen.refusal is not None,
            signed_in=await self._has_tokens(connection),
        )

    async def _has_tokens(self, connection: Connection) -> bool:
        with suppress(Exception):  # Whatever fails here is the connection's problem too.
            auth = await self._auth(connection)
            return bool(auth and await auth.get_tokens())
        return False

    async def _auth(self, connection: Connection, *, to_sign_in: bool = False) -> "UserAuth | None":
        await asyncio.to_thread(import_module, ".oauth", __package__)  # It takes a second.
        from .oauth import auth_for

        return auth_for(connection.settings, tokens_folder(self._home), to_sign_in=to_sign_in)

    async def _auth_to_sign_in(self, connection: Connection) -> "UserAuth":
        if auth := await self._auth(connection, to_sign_in=True):
            return auth
        raise InputError(
            f"{connection.name} has no sign-in: that is for a server with a url, and with no "
            "Authorization header or password."
        )

    def _connection(self, wanted: Wanted, name: str) -> Connection:
        self._follow(wanted)
        if name not in self._connections:
            raise InputError(
                f"No MCP server named {name!r} is in use. See `everthread mcp-servers`."
            )
        return self._connections[name]

    def _start_anew(self, name: str) -> None:
        """Another account may have other tools, and a session may be bound to the old one."""
        if old := self._connections.get(name):
            self._close(name)
            self._open(name, old.settings).forget()

    def _follow(self, wanted: Wanted) -> None:
        for name, connection in list(self._connections.items()):
            if connection.settings != wanted.get(name):
                self._close(name)
        for name, settings in wanted.items():
            if name not in self._connections and not settings.disabled:
                self._open(name, settings)

    def _open(self, name: str, settings: McpServer) -> Connection:
        file = LastSeenFile(self._home, name, settings)
        self._connections[name] = Connection(name, settings, file, tokens_folder(self._home))
        return self._connections[name]

    def _close(self, name: str) -> None:
        self._closing.add(task := asyncio.create_task(self._connections.pop(name).close()))
        task.add_done_callback(self._closing.discard)


def notices_of(name: str, seen: LastSeen) -> Iterator[str]:
    if seen.refusal:
        yield f"The MCP server {name}: {sign_in_advice(name, seen.refusal)}"
    for tool, why in seen.left_out.items():
        yield f"The MCP server {name}: its tool {tool} is left out, because {why}."
