"""The FastAPI app: the routes in `routes`, then the dashboard, all behind the guard."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ..agent import Agent, EverthreadError
from ..agent.inspection import uploads_of
from . import routes
from .access import Keys
from .agents import Agents
from .dashboard import mount_dashboard
from .discovery import modules_in
from .guard import Guard


def _cannot_restart() -> None:
    raise EverthreadError("Saved. Start the server again for it to take effect.")


def create_app(agent: Agent, restart: Callable[[], None] = _cannot_restart) -> FastAPI:
    agents, modules = Agents(agent), modules_in(routes)
    uploads = uploads_of(agent.home)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            held.callback(shutil.rmtree, uploads, ignore_errors=True)
            held.push_async_callback(asyncio.to_thread, agents.close)
            held.enter_context(agents.logbook.attached())
            for module in modules:
                if hasattr(module, "lifespan"):
                    await held.enter_async_context(module.lifespan(agent))
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.agents, app.state.restart = agents, restart

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.exception_handler(EverthreadError)
    async def explain(_: Request, error: EverthreadError) -> JSONResponse:
        return JSONResponse({"error": {"message": str(error)}}, 400)

    for module in modules:
        module.add(app, agent)
    mount_dashboard(app, agents, uploads)
    own_secret = [path for module in modules for path in getattr(module, "OWN_SECRET", ())]
    frames = [
        url for module in modules if hasattr(module, "frames") for url in module.frames(agent)
    ]
    unguarded = {"/healthz", *own_secret}
    app.add_middleware(Guard, Keys(agent), agent.settings.web.hosts, unguarded, frames)
    for module in modules:
        if hasattr(module, "wrap"):
            app.add_middleware(module.wrap, agent)
    return app
