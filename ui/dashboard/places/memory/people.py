"""People, places and things: a list, and a page for each."""

from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult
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
    except InputError:
        page = None
    return render("memory/person", page=page)


@router.post("/people/merge")
def merge(agent: CurrentAgent, id: FormField, other: FormField = "") -> FormResult:
    merged = agent.memory.entities.merge(id, other)
    said = "They are one now. To part them again, choose a name under Names."
    return FormResult(said, go=address("memory/people/one", id=f"e{merged.id}"))


@router.post("/people/split")
def split(agent: CurrentAgent, id: FormField, name: FormField) -> FormResult:
    rest, _ = agent.memory.entities.split(id, [name])
    said = f"{name} has a page of their own now."
    return FormResult(said, go=address("memory/people/one", id=f"e{rest.id}"))
