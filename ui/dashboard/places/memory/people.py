"""People, places and things: a list, and a page for each."""

from typing import Annotated

from fastapi import Form

from .....agent import Agent, Entity
from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult, Undo
from ...markup import Markup, address, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("memory/people", "People", order=30)
def people(agent: CurrentAgent, q: str = "", offset: int = 0) -> Markup:
    return render("memory/people", q=q, found=agent.memory.browse.entities(q, offset))


@router.view("memory/people/one")
def person(agent: CurrentAgent, id: str = "", facts: int = 0, mentions: int = 0) -> Markup:
    try:
        page = agent.memory.browse.entity(id, facts, mentions)
        change = agent.memory.entities.last_change(id)
    except InputError:
        page = change = None
    return render("memory/person", page=page, change=change)


@router.post("/people/merge")
def merge(agent: CurrentAgent, id: FormField, other: FormField = "") -> FormResult:
    return _changed(agent, agent.memory.entities.merge(id, other), "They are one now.")


@router.post("/people/split")
def split(agent: CurrentAgent, id: FormField, name: FormField) -> FormResult:
    rest, _ = agent.memory.entities.split(id, [name])
    return _changed(agent, rest, f"{name} has a page of their own now.")


@router.post("/people/undo")
def undo(agent: CurrentAgent, number: Annotated[int, Form()]) -> FormResult:
    agent.memory.entities.undo(number)
    return FormResult("It is as it was before.")


def _changed(agent: Agent, entity: Entity, said: str) -> FormResult:
    change = agent.memory.entities.last_change(f"e{entity.id}")
    return FormResult(
        said,
        go=address("memory/people/one", id=f"e{entity.id}"),
        undo=Undo("people/undo", {"number": change.number}) if change else None,
    )
