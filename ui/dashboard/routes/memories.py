"""Why, open, correct, remove, share and forget, from wherever a memory is shown."""

from collections.abc import Sequence

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ....agent import Agent, Preview, PreviewChanged
from ....config.errors import InputError
from ..forms import CurrentAgent, FormField, FormResult, KeptRows, Undo, as_typed, fragment
from ..markup import address, render

router = APIRouter(prefix="/ui/memory")

_UNDONE = {
    "confirm": "That confirmation is undone.",
    "close": "The fact holds again.",
    "correct": "The correction is undone.",
}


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


@router.post("/open")
def open_conversation(agent: CurrentAgent, id: FormField) -> FormResult:
    return FormResult(go=address("talk", message=agent.memory.browse.message_behind(id)))


@router.post("/correct")
def correct(
    agent: CurrentAgent, id: FormField, text: FormField = "", changed: FormField = ""
) -> FormResult:
    if changed:
        agent.memory.remember(as_typed(text), replaces=id)
    else:
        agent.memory.correct(id, as_typed(text))
    back = Undo("memory/undo", {"id": agent.memory.why(id).revisions[-1].run})
    said = "Updated. The old fact is kept as past." if changed else "Corrected."
    return FormResult(said, undo=back)


@router.post("/remove")
def remove(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.remove(id)
    return _removed(id)


@router.post("/restore")
def restore(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.memory.restore(id)
    return FormResult("The fact is back.")


@router.post("/remember")
def remember(agent: CurrentAgent, text: FormField = "") -> FormResult:
    agent.memory.remember(text)
    return FormResult("Remembered.")


@router.post("/undo")
def undo(agent: CurrentAgent, id: FormField) -> FormResult:
    """Revert one revision, or a whole run."""
    first, *more = agent.memory.undo(id)
    if more:
        return FormResult("It is undone.")
    if first.action == "add":
        return _removed(first.fact)
    return FormResult(_UNDONE.get(first.action, "It is undone."))


@router.get("/forget")
def offer_forgetting(
    agent: CurrentAgent, id: str = "", chat: str = "", document: str = ""
) -> HTMLResponse:
    return HTMLResponse(erasure_review(_plan(agent, id, "", chat, document)))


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
    chat: FormField = "",
    document: FormField = "",
) -> FormResult:
    """Erase what is ticked. `shown` is the digest of the list that the owner saw."""
    target = id, matching, chat, document
    plan = _plan(agent, *target)
    listing = plan.listing.keeping_as(keep)
    try:
        if listing.digest != shown:
            raise PreviewChanged(plan)
        agent.forget(plan.without(*listing.keep))
    except PreviewChanged as changed:
        return FormResult(sheet=erasure_review(_plan(agent, *target), keep, str(changed)))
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


def _removed(fact_id: str) -> FormResult:
    said = "Removed. It waits under Facts, Removed."
    return FormResult(said, undo=Undo("memory/restore", {"id": fact_id}))


def _plan(agent: Agent, ids: str, matching: str, chat: str = "", document: str = "") -> Preview:
    if not (ids or matching or chat or document):
        raise InputError("Type the text to forget.")
    return agent.preview_forgetting(
        *ids.split(),
        matching=as_typed(matching) or None,
        thread=chat or None,
        document=document or None,
    )
