"""Signing in to the owner's MCP servers, and out."""

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse

from ...agent import Agent
from ..visiting import Done, Field, Visited, fragment

router = APIRouter(prefix="/ui/mcp-servers")


def add(app: FastAPI, agent: Agent) -> None:
    app.include_router(router)


@router.post("/sign-in")
def start_sign_in(agent: Visited, name: Field) -> HTMLResponse:
    return fragment("mcp_sign_in", name=name, url=agent.outside.start_sign_in(name))


@router.post("/finish")
def finish_sign_in(agent: Visited, name: Field, address: Field = "") -> Done:
    agent.outside.finish_sign_in(name, address)
    return Done(f"Signed in to {name}.")


@router.post("/sign-out")
def sign_out(agent: Visited, name: Field) -> Done:
    return Done(agent.outside.sign_out(name))
