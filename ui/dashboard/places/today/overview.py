"""The one view of Today."""

from datetime import date, datetime, timedelta
from itertools import groupby

from .....features.schedules.timetable import Schedule
from ...forms import CurrentAgent
from ...live.chat_view import waiting_html
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_CALENDAR_SECONDS = 3
_RUNS_SHOWN = 20
_CLOSED_SHOWN = 20


@router.view("today", "Today")
def today(agent: CurrentAgent) -> Markup:
    now = datetime.now(agent.memory.zone)
    schedules = sorted(agent.schedules.all(), key=lambda each: each.paused)
    closed = agent.commitments.all("closed", _CLOSED_SHOWN)
    return render(
        "today/overview",
        now=now,
        calendar=agent.calendar.today(now, patience=_CALENDAR_SECONDS),
        waiting=waiting_html(agent),
        troubled=agent.channels.outbox.troubled(),
        days=[(day, list(due)) for day, due in groupby(schedules, lambda s: _heading(s, now))],
        runs=agent.schedules.log(_RUNS_SHOWN),
        commitments=agent.commitments.all(),
        closed=sorted(closed, key=lambda each: each.changed, reverse=True),
    )


def _heading(schedule: Schedule, now: datetime) -> str:
    return "Paused" if schedule.paused else day_in_words(schedule.next_run.date(), now.date())


def day_in_words(day: date, today: date) -> str:
    if day <= today + timedelta(days=1):
        return "Today" if day <= today else "Tomorrow"
    return f"{day:%A} {day.day} {day:%B}" + ("" if day.year == today.year else f" {day.year}")
