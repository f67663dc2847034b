"""A turn's checkpoints, read when the owner unfolds it."""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from ...agent import Agent
from ..live.graph_view import state_html
from ..visiting import Visited, fragment


def add(app: FastAPI, agent: Agent) -> None:
    app.get("/ui/checkpoints")(checkpoints_of)


def checkpoints_of(agent: Visited, first: str, last: str) -> HTMLResponse:
    return fragment(
        "turn_checkpoints",
        first=first,
        last=last,
        steps=agent.inspection.checkpoints(first),
        closing=agent.inspection.state_after(last),
        state_html=state_html,
    )
