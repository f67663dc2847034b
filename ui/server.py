"""The web server: the API, the dashboard and the apps on one port, behind the guard."""

import asyncio
import secrets
import shutil
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ..agent import Agent, EverthreadError
from ..config.event_loop import cancel_all
from .access import Credentials
from .api import companion, events, mcp, webhook
from .api.completions import endpoint as completions
from .apps import gate
from .dashboard.advice import in_page_words
from .dashboard.app import mount_dashboard
from .dashboard.live.hub import ServedAgents
from .guard import Guard
from .household import HouseholdRouter, MemberSites
from .http import error_response
from .https import HttpsProxy
from .listening import local_address
from .push import PushNotifier

_GRACE_SECONDS = 2
_TICK_SECONDS = 0.5


def create_app(agent: Agent, restart: Callable[[], None], owners: FastAPI | None = None) -> FastAPI:
    """One person's app. A member's is given the owner's, and lives behind it."""
    agents, uploads = ServedAgents(agent), agent.home.uploads

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            held.callback(shutil.rmtree, uploads, ignore_errors=True)
            held.push_async_callback(asyncio.to_thread, agents.close)
            if not owners:  # The process's log tells of everyone.
                held.enter_context(agents.logs.attached())
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.agents, app.state.restart, app.state.boot = agents, restart, secrets.token_hex(8)
    app.state.imports = {}
    app.state.push = PushNotifier(agent, agents.get)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.exception_handler(EverthreadError)
    async def explain(request: Request, error: EverthreadError) -> JSONResponse:
        is_for_a_page = request.url.path.startswith("/ui/")
        return error_response(400, in_page_words(str(error)) if is_for_a_page else str(error))

    for module in (completions, mcp, webhook, events, companion, gate):
        module.add(app, agent)
    mount_dashboard(app, agents, owners)  # Last, since Gradio takes every path that is left.
    unguarded = {"/healthz", webhook.PATH, companion.PATH}  # These two check secrets of their own.
    keys, frames = Credentials(agent), gate.AppHosts(agent).frames
    keys.end_sessions_of_old_token()
    app.add_middleware(Guard, keys, agent.config.current, unguarded, frames)
    app.add_middleware(gate.AppsGuard, agent)  # Outside the guard: apps have their own sign-in.
    if not owners:
        app.state.members = MemberSites(agent, partial(_members_app, agent, app))
        app.add_middleware(HouseholdRouter, agent, app.state.members)
    return app


def _members_app(owner: Agent, owners_app: FastAPI, agent: Agent) -> FastAPI:
    name = str(agent.home.member)
    app = create_app(agent, partial(owner.members.restart, name), owners_app)
    app.state.leave = partial(owner.members.remove, name)
    return app


class WebServer(uvicorn.Server):
    """Uvicorn with the app. If `restarting` is set once it has stopped, start another."""

    def __init__(self, agent: Agent) -> None:
        self.restarting, self._agent = False, agent
        self.app = create_app(agent, self._restart)
        super().__init__(
            uvicorn.Config(
                self.app,
                lifespan="on",
                log_config=None,
                access_log=False,  # The sign-in link holds the token.
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )

    async def main_loop(self) -> None:
        upstream = local_address(self.servers[0].sockets[0].getsockname())
        beside = [
            asyncio.create_task(self.app.state.push.run()),
            asyncio.create_task(self.app.state.members.keep_up()),
            asyncio.create_task(HttpsProxy(self._agent.home).keep_up(self._agent, upstream)),
        ]
        try:
            # Uvicorn's own wakes ten times a second, which an idle server would pay for.
            while not await self.on_tick(0):
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            await cancel_all(beside)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Event streams never end by themselves, and uvicorn would wait for them.
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)

    def _restart(self) -> None:
        self.restarting = self.should_exit = True
