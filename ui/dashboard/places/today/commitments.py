"""Adding, closing and reopening commitments."""

from datetime import date, datetime

from .....agent import Agent
from .....features.schedules.phrases import days_meant, read_moment
from ...forms import CurrentAgent, FormField, FormResult, Undo
from ...page import ViewRouter

router = ViewRouter()

_SAID = {"done": "Done.", "drop": "Dropped.", "reopen": "It is open again."}


@router.post("/commitments/add")
def add(
    agent: CurrentAgent, what: FormField = "", due: FormField = "", who: FormField = "owner"
) -> FormResult:
    added = agent.commitments.add(what, who=who, due=_day(agent, due.strip().lower()))
    return FormResult("Added.", undo=_undo(added.id))


@router.post("/commitments/change")
def change(agent: CurrentAgent, id: FormField, verb: FormField) -> FormResult:
    before = agent.commitments.get(id)
    after = agent.commitments.change(verb, id)
    if verb == "undo":
        return FormResult("It is taken back.")
    return FormResult(_SAID[verb], undo=None if after == before else _undo(id))


def _undo(commitment_id: str) -> Undo:
    return Undo("commitments/change", {"id": commitment_id, "verb": "undo"})


def _day(agent: Agent, words: str) -> date | str:
    if not words or words[:4].isdecimal():  # The book reads a date, and a month alone.
        return words
    now = datetime.now(agent.memory.zone)
    if days := days_meant(words, now.date()):
        return days[0]
    return read_moment(words, now, agent.memory.zone).astimezone(now.tzinfo).date()
