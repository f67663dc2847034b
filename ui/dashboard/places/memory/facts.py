"""The facts: those that hold or held, those that were removed, and those that were refused."""

from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult, Undo
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_REFUSED = 100


@router.view("memory/facts", "Facts", order=40)
def facts(agent: CurrentAgent, as_of: str = "", past: str = "", offset: int = 0) -> Markup:
    found, problem = None, ""
    try:
        found = agent.memory.browse.facts(offset, past=bool(past), as_of=as_of.strip())
    except InputError as error:
        problem = str(error)
    return render("memory/facts", found=found, problem=problem, as_of=as_of, past=past)


@router.view("memory/facts/removed")
def removed(agent: CurrentAgent) -> Markup:
    return render("memory/removed", found=agent.memory.browse.removed_facts())


@router.view("memory/facts/refused")
def refused(agent: CurrentAgent) -> Markup:
    return render("memory/refused", found=agent.refused.all(_REFUSED))


@router.post("/refused/answer")
def answer(agent: CurrentAgent, id: FormField, accept: FormField = "") -> FormResult:
    if not accept:
        agent.refused.dismiss(id)
        return FormResult("Dismissed.", undo=Undo("refused/reopen", {"id": id}))
    agent.refused.accept(id)
    return FormResult("Remembered as your own word.")


@router.post("/refused/reopen")
def reopen(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.refused.reopen(id)
    return FormResult("It is back on the list.")
