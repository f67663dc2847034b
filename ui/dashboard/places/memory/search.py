"""One search of all that is remembered, under what memory still has to catch up on."""

from dataclasses import replace
from typing import Any, get_args

from .....agent import Agent, EverthreadError, Filter, PastPage
from .....config.past import PAGE_HITS, PastKind, queries_in
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_SHOWN_CHARS = 480
_LATEST_FACTS, _PEOPLE = 6, 6
_MODES = {
    "best": "Best matches",
    "latest": "All, newest first",
    "all": "All, oldest first",
    "outline": "Outline over time",
}
_KINDS = {"": "Anything", **{kind: f"{kind.capitalize()}s" for kind in get_args(PastKind)}}


@router.view("memory/search", "Search", order=10, live=False)
def search(
    agent: CurrentAgent,
    q: str = "",
    mode: str = "best",
    kind: str = "",
    since: str = "",
    until: str = "",
    speaker: str = "",
    about: str = "",
    within: str = "",
    offset: int = 0,
) -> Markup:
    filters = {"kind": kind, "since": since, "until": until, "speaker": speaker, "about": about}
    is_narrowed = any((*filters.values(), within, mode != "best"))
    found, problem = None, ""
    if q.strip() or is_narrowed:
        try:
            found = _found(agent, q, mode, offset, thread=within, **filters)
        except EverthreadError as error:
            problem = str(error)
    is_name = q.strip() and not (offset or is_narrowed)
    return render(
        "memory/search",
        asked={"q": q, "mode": mode, "within": within, **filters},
        modes=_MODES,
        kinds=_KINDS,
        is_narrowed=is_narrowed,
        found=found,
        problem=problem,
        previous=max(offset - PAGE_HITS, 0) if offset else None,
        people=agent.memory.entities.search(q, _PEOPLE) if is_name else [],
        latest=[] if found or problem else agent.memory.known(_LATEST_FACTS),
        status=agent.background.status(),
    )


@router.post("/memory/read-again")
def read_again(agent: CurrentAgent, id: FormField = "") -> FormResult:
    """Try again a text that was set aside, or all of them."""
    agent.background.retry(*id.split())
    return FormResult("It is being tried again.")


@router.post("/memory/catch-up")
def catch_up(agent: CurrentAgent) -> FormResult:
    agent.memory.jobs.retry_now()
    return FormResult("Memory is catching up.")


def _found(agent: Agent, words: str, mode: Any, offset: int, **filters: Any) -> PastPage:
    if mode == "best" and not words.strip():
        mode = "latest"
    page = agent.memory.past.search(queries_in(words), Filter(**filters), mode, offset=offset)
    cut = [replace(hit, text=hit.matching_part(_SHOWN_CHARS)) for hit in page.hits]
    return replace(page, hits=cut)
