"""Adding, editing, pausing and deleting reminders and jobs, each with its way back."""

from datetime import datetime
from typing import Annotated

from fastapi import Form, Request

from .....features.schedules.timetable import Schedule
from ...forms import CurrentAgent, FormField, FormResult, Undo, as_typed
from ...page import ViewRouter
from ...routes.settings import restart
from .overview import day_in_words

router = ViewRouter()


@router.post("/schedules/add")
def add(
    agent: CurrentAgent,
    text: FormField = "",
    at: FormField = "",
    every: FormField = "",
    job: FormField = "",
) -> FormResult:
    added = agent.schedules.add(as_typed(text), at=at, every=every, job=bool(job))
    return FormResult(f"Set: {_when(added)}.", undo=Undo("schedules/delete", {"id": added.id}))


@router.post("/schedules/edit")
def edit(
    agent: CurrentAgent,
    id: FormField,
    text: FormField = "",
    at: FormField = "",
    every: FormField = "",
) -> FormResult:
    old = agent.schedules.timetable.get(id)
    back = {"id": id, "text": old.text}
    if (at, every) in (("", ""), (f"{old.next_run:%Y-%m-%d %H:%M}", old.timing.in_words)):
        at = every = ""
    else:
        back |= {"at": old.next_run.isoformat(), "every": old.timing.every or old.timing.cron or ""}
    new = agent.schedules.edit(id, as_typed(text), at=at, every=every)
    if new == old:
        return FormResult("Nothing was changed.")
    return FormResult(f"Saved: {_when(new)}.", undo=Undo("schedules/edit", back))


@router.post("/schedules/pause")
def pause(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.schedules.pause(id)
    return FormResult("Paused.", undo=Undo("schedules/resume", {"id": id}))


@router.post("/schedules/resume")
def resume(agent: CurrentAgent, id: FormField) -> FormResult:
    return FormResult(f"Resumed: {_when(agent.schedules.resume(id))}.")


@router.post("/schedules/delete")
def delete(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.schedules.delete(id)
    return FormResult("Deleted.", undo=Undo("schedules/restore", {"id": id}))


@router.post("/schedules/restore")
def restore(agent: CurrentAgent, id: FormField) -> FormResult:
    return FormResult(f"It is back: {_when(agent.schedules.restore(id))}.")


@router.post("/schedules/zone")
def use_zone(agent: CurrentAgent, request: Request, zone: FormField) -> dict[str, str]:
    agent.config.set("timezone", zone)
    return {**restart(request), "say": f"Times are now in {zone}."}


@router.post("/outbox/resolve")
def resolve(agent: CurrentAgent, id: Annotated[int, Form()], again: FormField = "") -> FormResult:
    agent.channels.outbox.resolve(id, again=bool(again))
    return FormResult()


def _when(schedule: Schedule) -> str:
    due = schedule.next_run
    day = day_in_words(due.date(), datetime.now(due.tzinfo).date())
    return ", ".join(filter(None, [f"{day} at {due:%H:%M}", schedule.timing.in_words]))
