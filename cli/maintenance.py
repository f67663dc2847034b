"""Commands that check a home and keep it in order."""

import threading
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from ..config.wording import counted
from .output import JsonOption, progress_bar, report, table, tell
from .session import command_group, home_of, opened

if TYPE_CHECKING:
    from ..agent import Agent
    from ..features.schedules.timetable import Schedule

jobs = command_group(name="jobs", help="Reminders, scheduled jobs and background work.")


def doctor(context: typer.Context, as_json: JsonOption = False) -> None:
    """Check settings, stored data and models. It changes nothing."""
    from ..agent.doctor import examine

    checks = list(examine(home_of(context)))
    rows = ((each.name, each.status, each.detail) for each in checks)
    report(as_json, checks, table(("check", "status", "detail"), rows))
    raise typer.Exit(any(each.status == "fault" for each in checks))


def reindex(context: typer.Context, as_json: JsonOption = False) -> None:
    """Rebuild the search indexes from the record."""
    with opened(context) as agent:
        with progress_bar() as progress:
            whole = agent.memory.indexer.rebuild(progress)
            agent.memory.entities.rebuild()
        rest = "" if whole else " Chroma is in use by a running Everthread, which keeps it in step."
        report(as_json, {"keywords": True, "chroma": whole}, f"The indexes are rebuilt.{rest}")


def worker(context: typer.Context) -> None:
    """Do background work until stopped."""
    with opened(context, background=True):
        tell("Working. Ctrl-C stops.")
        while not threading.Event().wait(3600):
            pass


@jobs.command("list")
def list_jobs(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the reminders and scheduled jobs, then the background work."""
    with opened(context) as agent:
        waiting, zone = agent.memory.jobs.all(), agent.memory.zone
        rows = (
            (
                j.key,
                "after the next turn" if j.parked else datetime.fromtimestamp(j.due, zone),
                j.attempts,
                j.error,
            )
            for j in waiting
        )
        text = table(("job", "due", "failures", "last problem"), rows)
        if scheduled := agent.schedules.all():
            text = "\n".join(map(str, scheduled)) + f"\n\n{text}" * bool(waiting)
        report(as_json, [*map(_as_job, scheduled), *waiting], text)


def _as_job(schedule: "Schedule") -> dict[str, object]:
    """With the fields of background work too, so that the list has one shape."""
    from ..record.jobs import Job

    key, due = f"{schedule.kind} {schedule.id}", schedule.next_run.timestamp()
    return vars(Job(key, schedule.kind, {}, due, 1, 0, schedule.paused, None)) | vars(schedule)


@jobs.command("run")
def run_jobs(context: typer.Context, as_json: JsonOption = False) -> None:
    """Run all that is due or has failed, however long it takes."""
    with opened(context) as agent:
        agent.schedules.run_due()
        run_and_report(agent, as_json)


def run_and_report(agent: "Agent", as_json: bool) -> None:
    agent.memory.jobs.retry_now()
    agent.work()
    stuck = [job for job in agent.memory.jobs.all() if job.error]
    lines = [f"{job.key}: {job.error}" for job in stuck]
    if aside := {each.id for each in agent.background.status().set_aside}:
        lines.append(f"Set aside: {counted(len(aside), 'text')}. See `everthread jobs status`.")
    report(as_json, stuck, "\n".join(lines) or "All done.")
    raise typer.Exit(bool(stuck))
