"""Why, correct, share, undo and forget, from wherever a memory is shown."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ....agent import Agent
from ....config.errors import InputError
from ....memory.erasure.listing import CHANGED, Listing
from ....memory.erasure.plans import Preview, PreviewChanged
from ..forms import CurrentAgent, FormField, FormResult, KeptRows, fragment
from ..markup import render

router = APIRouter(prefix="/ui/memory")


@router.get("/why")
def why(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("why", why=agent.memory.why(id))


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
    return FormResult(undone[agent.memory.undo(id)[-1].action])


@router.get("/erasures")
def erasures(agent: CurrentAgent) -> int:
    """How many there have been. An open page drops what it shows when this changes."""
    return agent.inspection.stamp().erasures


@router.get("/forget")
def offer_forgetting(agent: CurrentAgent, id: str) -> HTMLResponse:
    return HTMLResponse(_offer(_plan(agent, id, "").listing, id, ""))


@router.post("/matching")
def offer_forgetting_text(agent: CurrentAgent, matching: FormField = "") -> HTMLResponse:
    return HTMLResponse(_offer(_plan(agent, "", matching).listing, "", matching))


@router.post("/forget")
def forget(
    agent: CurrentAgent,
    shown: FormField,
    keep: KeptRows,
    id: FormField = "",
    matching: FormField = "",
) -> FormResult:
    """`shown` is the digest of the list that the owner saw."""
    plan = _plan(agent, id, matching)
    listing = plan.listing.keeping_as(keep)
    if listing.digest == shown:
        try:
            agent.forget(plan.without(*listing.keep))
            return FormResult(" ".join([listing.outcome.partition("\n")[0], *listing.notes]))
        except PreviewChanged:
            listing = _plan(agent, id, matching).listing.keeping_as(keep)
    return FormResult(sheet=_offer(listing, id, matching, CHANGED))


@router.post("/share")
def share(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.share(id)
    return FormResult("The web reader now knows this, and may tell a site.")


@router.post("/unshare")
def unshare(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.share(id, shared=False)
    return FormResult("The web reader no longer knows this.")


def _offer(listing: Listing, memory_id: str, matching: str, changed: str = "") -> str:
    return render("forget", listing=listing, id=memory_id, matching=matching, changed=changed)


def _plan(agent: Agent, memory_id: str, matching: str) -> Preview:
    if not (memory_id or matching):
        raise InputError("Type the text to forget.")
    return agent.preview_forgetting(*filter(None, [memory_id]), matching=matching or None)
