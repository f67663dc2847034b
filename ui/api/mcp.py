"""`/mcp`: the MCP server over streamable HTTP."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ...agent import Agent

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer


def add(app: FastAPI, agent: Agent) -> None:
    app.router.routes.append(Route("/mcp", _Endpoint(agent)))


class _Endpoint:
    """The ASGI app of `/mcp`. It keeps no sessions, so a connection outlives a restart."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    @cached_property
    def _server(self) -> "MCPServer":
        from .mcp_server import memory_server

        return memory_server(self._agent)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = await asyncio.to_thread(lambda: self._server)
        from mcp.server.transport_security import TransportSecuritySettings

        # The guard has checked `Host` and `Origin`, against the owner's own list.
        checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(
            json_response=True, stateless_http=True, transport_security=checked
        )
        manager = server.session_manager
        async with manager.run():
            await manager.handle_request(scope, receive, send)
