"""Making, renaming, forking and deleting threads, and choosing among agents."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from ....agent import MAIN
from ..forms import CurrentAgent, FormChoice, FormField, FormResult, fragment, unused_name

router = APIRouter(prefix="/ui")


@router.get("/threads/new")
def offer_new(agent: CurrentAgent) -> HTMLResponse:
    return fragment("thread_new", name=unused_name(agent, "New thread"))


@router.post("/threads/new")
def create(agent: CurrentAgent, name: FormField = "") -> FormResult:
    return FormResult(thread=agent.threads.create(name).name)


@router.post("/threads/fork")
def fork(agent: CurrentAgent, id: FormField = "", thread: str = MAIN) -> FormResult:
    name = agent.threads.fork(thread, unused_name(agent, f"{thread} fork"), id or None).name
    return FormResult(f"You are now in {name}.", thread=name)


@router.get("/threads/manage")
def offer_managing(thread: str = MAIN) -> HTMLResponse:
    return fragment("thread_manage", name=thread)


@router.get("/threads/branches")
def offer_branches(agent: CurrentAgent, thread: str = MAIN) -> HTMLResponse:
    return fragment("old_branches", branches=agent.threads.branches(thread), zone=agent.memory.zone)


@router.get("/threads/branch")
def read_branch(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("old_branch", messages=agent.threads.branch(id))


@router.post("/threads/restore")
def restore(agent: CurrentAgent, id: FormField, confirmed: FormField = "") -> FormResult:
    agent.threads.restore(id, confirmed=bool(confirmed))
    return FormResult("It is restored.")


@router.post("/threads/rename")
def rename(agent: CurrentAgent, name: FormField = "", thread: str = MAIN) -> FormResult:
    """Every page that shows the thread follows it, through its feed."""
    if name != thread:
        agent.threads.rename(thread, name)
    return FormResult()


@router.post("/threads/delete")
def delete(agent: CurrentAgent, thread: str = MAIN) -> FormResult:
    agent.threads.delete(thread)
    return FormResult(f"{thread} is deleted.", thread=MAIN)


@router.get("/agents")
def offer_agents(request: Request, agent: str = "") -> HTMLResponse:
    agents = request.app.state.agents
    return fragment("agents", names=agents.names(), current=agent, alone=agents.served.home.parent)


@router.post("/agents")
def fork_agent(agent: CurrentAgent, clone: FormChoice, name: FormField = "") -> FormResult:
    return FormResult(agent=agent.fork(name, clone).root.name)
