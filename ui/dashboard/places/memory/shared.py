"""What the household shares, and reminders for its other people."""

from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult, as_typed
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_FACTS = 200


@router.view("memory/shared", "Shared", order=80)
def shared(agent: CurrentAgent) -> Markup:
    others = list(agent.household.others().values())
    facts = agent.memory.known(_FACTS) if others else []
    return render("shared", others=others, entries=agent.household.all(), facts=facts)


@router.post("/household/share")
def share(
    agent: CurrentAgent,
    fact: FormField = "",
    document: FormField = "",
    title: FormField = "",
    text: FormField = "",
) -> FormResult:
    if fact:
        agent.household.share_fact(fact)
    elif document:
        agent.household.share_document(document.strip())
    elif title or text:
        agent.household.share_list(title, as_typed(text))
    else:
        raise InputError("Choose what to share.")
    return FormResult("Shared with the household.")


@router.post("/household/remind")
def remind(
    agent: CurrentAgent, name: FormField, text: FormField = "", at: FormField = ""
) -> FormResult:
    entry = agent.household.remind(name, text, at)
    return FormResult(f"{entry.to} is reminded on {entry.due:%a %d %b at %H:%M}.")


@router.post("/household/take-back")
def take_back(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.household.take_back(id)
    return FormResult("It is taken back, and the others' copies are erased.")
