"""Why, correct, share, undo and forget, from wherever a memory is shown."""

from collections.abc import Sequence

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ....agent import Agent, Preview, PreviewChanged
from ....config.errors import InputError
from ..forms import CurrentAgent, FormField, FormResult, KeptRows, as_typed, fragment
from ..markup import render

router = APIRouter(prefix="/ui/memory")


@router.get("/why")
def why(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("why", why=agent.memory.why(id))


@router.get("/around")
def around(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("hits", hits=agent.memory.past.around(id).hits, nothing="")


@router.get("/recalled")
def recalled(agent: CurrentAgent, id: str) -> HTMLResponse:
    hits = agent.memory.why(id).recalled if agent.inspection.items([id]) else []
    return fragment("hits", hits=hits, nothing="They have been erased.")


@router.get("/correct")
def offer_correcting(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("correct", hit=agent.memory.why(id).memory)


@router.post("/correct")
def correct(
    agent: CurrentAgent, id: FormField, text: FormField = "", changed: FormField = ""
) -> FormResult:
    if changed:
        agent.memory.remember(text, replaces=id)
        return FormResult("Updated. The old fact is kept as past.")
    agent.memory.correct(id, text)
    return FormResult("Corrected.")


@router.post("/remember")
def remember(agent: CurrentAgent, text: FormField = "") -> FormResult:
    agent.memory.remember(text)
    return FormResult("Remembered.")


@router.post("/undo")
def undo(agent: CurrentAgent, id: FormField) -> FormResult:
    undone = {
        "add": "The fact is withdrawn.",
        "confirm": "Its latest confirmation is undone.",
        "close": "The fact holds again.",
        "correct": "The correction is undone.",
    }
    return FormResult(undone.get(agent.memory.undo(id)[-1].action, "It is undone."))


@router.get("/forget")
def offer_forgetting(agent: CurrentAgent, id: str) -> HTMLResponse:
    return HTMLResponse(erasure_review(_plan(agent, id, "")))


@router.post("/matching")
def offer_forgetting_text(agent: CurrentAgent, matching: FormField = "") -> HTMLResponse:
    return HTMLResponse(erasure_review(_plan(agent, "", matching)))


@router.post("/forget")
def forget(
    agent: CurrentAgent,
    shown: FormField,
    keep: KeptRows,
    id: FormField = "",
    matching: FormField = "",
) -> FormResult:
    """Erase what is ticked. `shown` is the digest of the list that the owner saw."""
    plan = _plan(agent, id, matching)
    listing = plan.listing.keeping_as(keep)
    try:
        if listing.digest != shown:
            raise PreviewChanged(plan)
        agent.forget(plan.without(*listing.keep))
    except PreviewChanged as changed:
        return FormResult(sheet=erasure_review(_plan(agent, id, matching), keep, str(changed)))
    return FormResult(listing.outcome)


@router.post("/share")
def share(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.share(id)
    return FormResult("The web reader now knows this, and may tell a site.")


@router.post("/unshare")
def unshare(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.share(id, shared=False)
    return FormResult("The web reader no longer knows this.")


def erasure_review(plan: Preview, keep: Sequence[str] = (), changed: str = "") -> str:
    """The form in which the owner unticks rows and agrees to erase the rest."""
    listing = plan.listing.keeping_as(keep)
    return render("forget", listing=listing, target=plan.target, changed=changed)


def _plan(agent: Agent, ids: str, matching: str) -> Preview:
    if not (ids or matching):
        raise InputError("Type the text to forget.")
    return agent.preview_forgetting(*ids.split(), matching=as_typed(matching) or None)
