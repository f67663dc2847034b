"""The shelf: drafts to edit and confirm, and episodes to read, expire and purge."""

from .....agent import PAGE_ROWS, Paged
from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult, Undo, as_typed
from ...markup import Markup, address, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("memory/episodes", "Episodes", order=60)
def episodes(agent: CurrentAgent, q: str = "", offset: int = 0) -> Markup:
    found, drafts = agent.shelf.episodes(), agent.shelf.drafts()
    if q.strip():
        by_id = {str(entry.id): entry for entry in found}
        found = [by_id[hit.id] for hit in agent.shelf.search(q, PAGE_ROWS) if hit.id in by_id]
    page = Paged.of(found[max(offset, 0) :], offset)
    return render("memory/episodes", q=q, page=page, drafts=[] if q.strip() else drafts)


@router.view("memory/episodes/one")
def episode(agent: CurrentAgent, id: str = "") -> Markup:
    try:
        entry = agent.shelf.get(id)
    except InputError:
        entry = None
    return render("memory/episode", entry=entry)


@router.post("/shelf/confirm")
def confirm(agent: CurrentAgent, id: FormField, text: FormField = "") -> FormResult:
    """Shelve what the editor holds."""
    agent.shelf.confirm(id, as_typed(text))
    return FormResult("It is on the shelf.")


@router.post("/shelf/discard")
def discard(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.shelf.reject(id)
    back = Undo("shelf/restore-draft", {"id": id})
    return FormResult("The draft is discarded.", go=address("memory/episodes"), undo=back)


@router.post("/shelf/restore-draft")
def restore_draft(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.shelf.restore_draft(id)
    return FormResult("The draft is back.")


@router.post("/shelf/expire")
def expire(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.shelf.expire(id, agent.shelf.syncer.today)
    said = "It has expired, and is no longer recalled."
    return FormResult(said, undo=Undo("shelf/restore", {"id": id}))


@router.post("/shelf/restore")
def restore(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.shelf.expire(id, None)
    return FormResult("It is recalled again.")
