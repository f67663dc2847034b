"""The owner's MCP servers. A turn is offered their tools as last seen, and waits for none."""

import asyncio
import base64
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...config.errors import InputError
from ...config.health import Check
from ...config.paths import Home
from ...config.sections import McpServer
from ..images.store import ImageStore
from ..tool import Arguments, Tool, ToolContext
from .connection import McpConnection
from .last_seen import EXPIRED, LastSeen, LastSeenFile, sign_in_advice, tokens_folder
from .tool_list import ServerTool, tool_name

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth
    from mcp.types import CallToolResult

    from .oauth import SignIn

FIRST_WAIT_SECONDS = 10
"""For a server that has never been tried, once."""
RESULT_CHARS = 1_000_000

_CHECK_SECONDS = 10
_ROW = "mcp servers"

ServerConfigs = Mapping[str, McpServer]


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


class McpServers:
    def __init__(self, home: Home, images: ImageStore) -> None:
        self._home, self._images = home, images
        self._connections: dict[str, McpConnection] = {}
        self._tools: dict[McpConnection, tuple[LastSeen | None, list[Tool]]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._sign_ins: dict[str, SignIn] = {}

    async def prepare(self, wanted: ServerConfigs) -> None:
        self._sync(wanted)
        for connection in self._connections.values():
            connection.refresh()
        if new := [each for each in self._connections.values() if each.seen is None]:
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_WAIT_SECONDS):
                    await asyncio.gather(*(each.refreshed() for each in new))
            for connection in new:
                connection.update(connection.seen or LastSeen())

    async def check(self, wanted: ServerConfigs) -> list[ServerStatus]:
        """Wait until each server has answered or failed."""
        self._sync(wanted)
        return await asyncio.gather(*map(self._status, list(self._connections.values())))

    def tools(self) -> Iterator[Tool]:
        """Every server's tools. One that is down keeps its own, so that the prompt stays cached."""
        current = {}
        for connection in list(self._connections.values()):
            seen, known = connection.seen, self._tools.get(connection)
            if not known or known[0] is not seen:
                known = seen, [self._tool(connection, offer) for offer in connection.offers]
            current[connection] = known
        self._tools = current
        return (tool for _, tools in current.values() for tool in tools)

    def notices(self) -> Iterator[str]:
        """What the owner should know of each server, as last seen."""
        for each in list(self._connections.values()):
            if each.seen:
                yield from _notices_of(each.name, each.seen)
            if each.problem and not (each.seen and each.seen.refusal):
                yield f"The MCP server {each.name} is down: {each.problem}"

    def locked(self) -> list[str]:
        """The servers that show no tools until the owner signs in."""
        connections = list(self._connections.values())
        return [c.name for c in connections if c.seen and c.seen.refusal and not c.offers]

    async def start_sign_in(self, wanted: ServerConfigs, name: str) -> str:
        """The address that the owner must open."""
        connection = self._connection(wanted, name)
        if not (auth := await self._auth(connection, to_sign_in=True)):
            raise InputError(
                f"{name} has no sign-in: that is for a server with a url, and with no "
                "Authorization header or password."
            )
        from .oauth import SignIn

        if earlier := self._sign_ins.get(name):
            earlier.end(f"A newer sign-in to {name} has begun.")
        await connection.retry_now()  # Its refusal says where to sign in, and for what.
        refusal = connection.seen and connection.seen.refusal
        if connection.problem and not refusal:
            raise InputError(f"The MCP server {name} is down: {connection.problem}")
        self._sign_ins[name] = sign_in = SignIn(name, auth)
        sign_in.outcome.add_done_callback(lambda done: done.result() or self._reconnect(name))
        return await sign_in.start(connection.settings.callback_port, refusal)

    async def finish_sign_in(
        self, wanted: ServerConfigs, name: str, address: str, *, wait: bool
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

    async def sign_out(self, wanted: ServerConfigs, name: str) -> bool:
        """Delete the server's tokens. True if their issuer has also revoked them."""
        auth = await self._auth(self._connection(wanted, name))
        from .oauth import explained

        with explained(f"The sign-out of {name} failed"):
            if not (auth and await auth.get_tokens()):
                raise InputError(f"You are not signed in to {name}.")
            revoked = await auth.delete_tokens()
        self._reconnect(name)
        await self._connection(wanted, name).refreshed()
        return revoked

    async def close(self) -> None:
        for sign_in in self._sign_ins.values():
            sign_in.end("The agent was closed.")
        self._sync({})
        await asyncio.gather(*self._closing)

    def _tool(self, connection: McpConnection, offer: ServerTool) -> Tool:
        async def call(context: ToolContext, arguments: Arguments) -> str:
            result = await connection.call(offer, arguments)
            return await asyncio.to_thread(
                _result_text, result, context, self._images, connection.name
            )

        return Tool(
            tool_name(connection.name, offer.name),
            offer.description,
            offer.parameters,
            call,
            family=f"mcp:{connection.name}" if offer.read_only else None,
            repeatable=offer.read_only,
            source=f"{connection.name} (MCP server)",
        )

    async def _status(self, connection: McpConnection) -> ServerStatus:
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

    async def _has_tokens(self, connection: McpConnection) -> bool:
        with suppress(Exception):  # Whatever fails here is the connection's problem too.
            auth = await self._auth(connection)
            return bool(auth and await auth.get_tokens())
        return False

    async def _auth(
        self, connection: McpConnection, *, to_sign_in: bool = False
    ) -> "UserAuth | None":
        await asyncio.to_thread(import_module, ".oauth", __package__)  # It takes a second.
        from .oauth import auth_for

        return auth_for(connection.settings, tokens_folder(self._home), to_sign_in=to_sign_in)

    def _connection(self, wanted: ServerConfigs, name: str) -> McpConnection:
        self._sync(wanted)
        if name not in self._connections:
            raise InputError(
                f"No MCP server named {name!r} is in use. See `everthread mcp-servers`."
            )
        return self._connections[name]

    def _reconnect(self, name: str) -> None:
        """Start afresh: another account may have other tools, and a session may be bound to one."""
        if old := self._connections.get(name):
            self._close(name)
            self._open(name, old.settings).forget()

    def _sync(self, wanted: ServerConfigs) -> None:
        for name, connection in list(self._connections.items()):
            if connection.settings != wanted.get(name):
                self._close(name)
        for name, settings in wanted.items():
            if name not in self._connections and not settings.disabled:
                self._open(name, settings)

    def _open(self, name: str, settings: McpServer) -> McpConnection:
        file = LastSeenFile(self._home, name, settings)
        self._connections[name] = McpConnection(name, settings, file, tokens_folder(self._home))
        return self._connections[name]

    def _close(self, name: str) -> None:
        self._closing.add(task := asyncio.create_task(self._connections.pop(name).close()))
        task.add_done_callback(self._closing.discard)


def _notices_of(name: str, seen: LastSeen) -> Iterator[str]:
    if seen.refusal:
        yield f"The MCP server {name}: {sign_in_advice(name, seen.refusal)}"
    for tool, why in seen.left_out.items():
        yield f"The MCP server {name}: its tool {tool} is left out, because {why}."


def check_servers(home: Home, wanted: ServerConfigs) -> Iterator[Check]:
    """What `doctor` says of the servers. It starts no program, and refreshes no token."""
    servers = {name: each for name, each in wanted.items() if not each.disabled}
    if not servers:
        return
    with ThreadPoolExecutor() as pool:  # The caller may have an event loop of its own.
        states = list(pool.map(lambda pair: asyncio.run(_checked(home, *pair)), servers.items()))
    for name, seen in zip(servers, states, strict=True):
        for notice in _notices_of(name, replace(seen, left_out={})):
            yield Check(_ROW, "fault", notice)
        for notice in _notices_of(name, replace(seen, refusal=None)):
            yield Check(_ROW, "note", notice)
    yield Check(_ROW, "note", f"`everthread mcp-servers` tries {', '.join(servers)}")


async def _checked(home: Home, name: str, settings: McpServer) -> LastSeen:
    """As last seen, but a server to which the owner is not signed in is asked if they must be."""
    seen = LastSeenFile(home, name, settings).read() or LastSeen()
    if not settings.may_sign_in:
        return seen
    from .oauth import auth_for
    from .transport import Transport

    transport = Transport(settings, tokens_folder(home))
    try:
        auth = auth_for(settings, tokens_folder(home))
        state = auth and (await auth.status()).state
        if state == "expired":
            return replace(seen, refusal=EXPIRED)
        if state == "not_authorized":
            async with asyncio.timeout(_CHECK_SECONDS), transport.connected() as client:
                await transport.lister.read(client)
            if seen.refusal and not seen.refusal.of_a_call:
                return replace(seen, refusal=None)
    except Exception as error:  # noqa: BLE001 - `mcp-servers` explains any other failure
        return replace(seen, refusal=transport.refusal_in(error) or seen.refusal)
    return seen


def _result_text(
    result: "CallToolResult", context: ToolContext, images: ImageStore, source: str
) -> str:
    def text_in(block: Any) -> str:
        if block.type == "text":
            return block.text
        if block.type == "resource_link":
            return f"{block.name}: {block.uri}"
        if block.type == "resource":
            return getattr(block.resource, "text", f"[A binary resource: {block.resource.uri}]")
        if block.type != "image":
            return f"[Left out: {block.type}]"
        try:
            return images.send(context, base64.b64decode(block.data), f"It came from {source}.")
        except (InputError, ValueError):
            return "[An image that cannot be read]"

    text = "\n".join(map(text_in, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if len(text) > RESULT_CHARS:
        text = f"{text[:RESULT_CHARS]}\n[The rest was cut off.]"
    if result.is_error:
        raise InputError(text or "The tool failed.")
    return text or "Done."
