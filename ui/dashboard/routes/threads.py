"""Making, renaming, forking and deleting threads, and choosing among agents."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from ....agent import ConfirmationNeeded
from ....record.threads import MAIN
from ..forms import Done, Field, Visited, VisitedHub, fragment, unused_name

router = APIRouter(prefix="/ui")


@router.get("/threads/new")
def offer_new(agent: Visited) -> HTMLResponse:
    return fragment("thread_new", name=unused_name(agent, "New thread"))


@router.post("/threads/new")
def create(hub: VisitedHub, name: Field = "") -> Done:
    return Done(thread=hub.agent.threads.create(name).name)


@router.post("/threads/fork")
def fork(agent: Visited, id: Field = "", thread: str = MAIN) -> Done:
    name = agent.threads.fork(thread, unused_name(agent, f"{thread} fork"), id or None).name
    return Done(f"You are now in {name}.", thread=name)


@router.get("/threads/manage")
def offer_managing(thread: str = MAIN) -> HTMLResponse:
    return fragment("thread_manage", name=thread)


@router.get("/threads/branches")
def offer_branches(agent: Visited, thread: str = MAIN) -> HTMLResponse:
    return fragment("old_branches", branches=agent.threads.branches(thread), zone=agent.memory.zone)


@router.get("/threads/branch")
def read_branch(agent: Visited, id: str) -> HTMLResponse:
    return fragment("old_branch", messages=agent.threads.branch(id))


@router.post("/threads/restore")
def restore(hub: VisitedHub, id: Field, confirmed: Field = "") -> Done:
    try:
        hub.agent.threads.restore(id, confirmed=bool(confirmed))
    except ConfirmationNeeded as needed:
        return Done(ask=f"{needed.leaving.warning} Go on?")
    hub.changed()
    return Done("It is restored.")


@router.post("/threads/rename")
def rename(agent: Visited, name: Field = "", thread: str = MAIN) -> Done:
    return Done(thread=thread if name == thread else agent.threads.rename(thread, name).name)


@router.post("/threads/delete")
def delete(hub: VisitedHub, thread: str = MAIN) -> Done:
    hub.agent.threads.delete(thread)
    hub.changed()
    return Done(f"{thread} is deleted.", thread=MAIN)


@router.get("/agents")
def offer_agents(request: Request, agent: str = "") -> HTMLResponse:
    agents = request.app.state.agents
    return fragment("agents", names=agents.names(), current=agent, alone=agents.served.home.parent)


@router.post("/agents")
def fork_agent(agent: Visited, clone: Field, name: Field = "") -> Done:
    what: Any = clone
    return Done(agent=agent.fork(name, what).root.name)
