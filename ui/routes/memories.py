"""Why, correct, undo and forget, from wherever a memory is shown."""

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse

from ...agent import Agent
from ...config.errors import InputError
from ...memory.erasure.plans import Preview
from ..visiting import Done, Field, Visited, fragment

router = APIRouter(prefix="/ui/memory")


def add(app: FastAPI, agent: Agent) -> None:
    app.include_router(router)


@router.get("/why")
def why(agent: Visited, id: str) -> HTMLResponse:
    return fragment("why", why=agent.memory.why(id))


@router.get("/recalled")
def recalled(agent: Visited, id: str) -> HTMLResponse:
    return fragment("hits", hits=agent.memory.why(id).recalled, nothing="They have been erased.")


@router.get("/correct")
def offer_correcting(agent: Visited, id: str) -> HTMLResponse:
    return fragment("correct", hit=agent.memory.why(id).memory)


@router.post("/correct")
def correct(agent: Visited, id: Field, text: Field = "", changed: Field = "") -> Done:
    if changed:
        agent.memory.remember(text, replaces=id)
        return Done("Updated. The old fact is kept as past.")
    agent.memory.correct(id, text)
    return Done("Corrected.")


@router.post("/remember")
def remember(agent: Visited, text: Field = "") -> Done:
    agent.memory.remember(text)
    return Done("Remembered.")


@router.post("/undo")
def undo(agent: Visited, id: Field) -> Done:
    undone = {
        "add": "The fact is withdrawn.",
        "confirm": "Its latest confirmation is undone.",
        "close": "The fact holds again.",
        "correct": "The correction is undone.",
    }
    return Done(undone[agent.memory.undo(id)[-1].action])


@router.get("/forget")
def offer_forgetting(agent: Visited, id: str) -> HTMLResponse:
    return fragment("forget", plan=_plan(agent, id, ""), id=id, matching="")


@router.post("/matching")
def offer_forgetting_text(agent: Visited, matching: Field = "") -> HTMLResponse:
    return fragment("forget", plan=_plan(agent, "", matching), id="", matching=matching)


@router.post("/forget")
def forget(agent: Visited, id: Field = "", matching: Field = "") -> Done:
    agent.forget(_plan(agent, id, matching))
    return Done("Erased.")


def _plan(agent: Agent, memory_id: str, matching: str) -> Preview:
    if not (memory_id or matching):
        raise InputError("Type the text to forget.")
    return agent.preview_forgetting(*filter(None, [memory_id]), matching=matching or None)
