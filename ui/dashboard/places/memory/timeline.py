"""The topics and episodes of each day or week, and a thread's observation log."""

from datetime import date, timedelta

from .....agent import MAIN, Paged
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, address, render
from ...page import ViewRouter

router = ViewRouter()

_PERIODS = {"day": 7, "week": 2}


@router.view("memory/timeline", "Timeline", order=50)
def timeline(agent: CurrentAgent, by: str = "day", until: date | None = None) -> Markup:
    unit = "week" if by == "week" else "day"
    periods = agent.shelf.timeline(unit, until=until, limit=_PERIODS[unit])
    return render(
        "memory/timeline",
        by=unit,
        periods=periods,
        until=until,
        last_day=timedelta(days=6 if unit == "week" else 0),
        earlier=periods[-1].start - timedelta(days=1) if periods else None,
    )


@router.view("memory/timeline/log")
def log(agent: CurrentAgent, thread: str = MAIN, offset: int = 0) -> Markup:
    entries = agent.memory.observations(thread) if agent.threads.exists(thread) else []
    page = Paged.of(entries[::-1][max(offset, 0) :], offset)
    hits = agent.inspection.items(each.item.id for each in page.rows)
    return render("memory/log", thread=thread, page=page, hits=hits)


@router.post("/shelf/draft")
def draft(agent: CurrentAgent, id: FormField) -> FormResult:
    """Draft an episode of a topic, unless it has one, and go to it."""
    entry = agent.shelf.topics.draft(topic=id)
    return FormResult(go=address("memory/episodes/one", id=entry.id))
