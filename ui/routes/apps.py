"""`/apps/…` leads a signed-in owner to the self-made apps."""

from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL, QueryParams
from starlette.types import ASGIApp

from ...agent import Agent
from ..apps.gate import Gate
from ..apps.origin import Origins


def add(app: FastAPI, agent: Agent) -> None:
    origins = Origins(agent)

    @app.get("/apps/{path:path}")
    async def enter(request: Request, path: str) -> RedirectResponse:
        # A link in a reply does not name its agent, but the page that it was on does.
        linked_from = QueryParams(URL(request.headers.get("referer", "")).query)
        fork = request.query_params.get("agent", linked_from.get("agent"))
        query = request.url.remove_query_params("agent").query
        address = quote(path) + f"?{query}" * bool(query)
        fork = None if agent.home.parent else fork
        cookie = request.cookies.get(origins.cookie_name, "")
        return RedirectResponse(origins.entrance(request.url, fork, address, cookie), 303)


def wrap(app: ASGIApp, agent: Agent) -> ASGIApp:
    return Gate(app, agent)


def frames(agent: Agent) -> list[str]:
    return Origins(agent).frames()
