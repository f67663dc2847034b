"""Marks and unmarks the facts that the web reader knows."""

from fastapi import APIRouter, FastAPI

from ...agent import Agent
from ..visiting import Done, Field, Visited

router = APIRouter(prefix="/ui/memory")


def add(app: FastAPI, agent: Agent) -> None:
    app.include_router(router)


@router.post("/share")
def share(agent: Visited, id: Field) -> Done:
    agent.memory.share(id)
    return Done("The web reader now knows this, and may tell a site.")


@router.post("/unshare")
def unshare(agent: Visited, id: Field) -> Done:
    agent.memory.share(id, shared=False)
    return Done("The web reader no longer knows this.")
