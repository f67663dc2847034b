"""`everthread jobs` and `everthread worker`: reminders, scheduled jobs and background work."""

import threading
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.wording import counted
from .command import Commands, CurrentAgent, CurrentHome, JsonOption, ThreadOption, opened
from .output import Report, report, table, tell

if TYPE_CHECKING:
    from ..features.schedules.timetable import Schedule

app = Commands()
jobs = app.group("jobs", "Reminders, scheduled jobs and background work.")


@jobs.command("list")
def list_(agent: CurrentAgent) -> Report:
    """List the reminders and scheduled jobs, then the background work."""
    scheduled, queued = agent.schedules.all(), agent.memory.jobs.all()
    rows = []
    for job in queued:
        due = datetime.fromtimestamp(job.due, agent.memory.zone)
        rows.append(
            (job.key, "after the next turn" if job.parked else due, job.attempts, job.error)
        )
    parts = ["\n".join(map(str, scheduled))] if scheduled else []
    if queued or not scheduled:
        parts.append(table(("job", "due", "failures", "last problem"), rows))
    return [*map(_as_job, scheduled), *queued], "\n\n".join(parts)


@jobs.command()
def add(
    agent: CurrentAgent,
    text: str,
    at: Annotated[str, typer.Option(help="2031-06-14T09:00, 'monday 9am', 'in 20m'.")] = "",
    every: Annotated[str, typer.Option(help="Repeat: 2h, daily, monday, monthly.")] = "",
    cron: Annotated[str, typer.Option(help="Repeat: '30 8 * * mon-fri'.")] = "",
    job: Annotated[bool, typer.Option("--job", help="The text is a task for the model.")] = False,
    allow: Annotated[list[str] | None, typer.Option(help="A tool the job may use unasked.")] = None,
    thread: ThreadOption = "main",
    as_json: JsonOption = False,
) -> None:
    """Set a reminder, or schedule a job. Times are in your zone."""
    added = agent.schedules.add(
        text, at=at, every=every, cron=cron, job=job, grants=allow or (), thread=thread
    )
    report(as_json, added, str(added))


@jobs.command()
def watch(
    agent: CurrentAgent,
    text: Annotated[str, typer.Argument(help="What the model is to do then.")] = "",
    page: Annotated[str, typer.Option(help="The address of a page.")] = "",
    sender: Annotated[str, typer.Option(help="Names or addresses, with commas between.")] = "",
    words: Annotated[str, typer.Option(help="Words in the message, with commas between.")] = "",
    every: Annotated[str, typer.Option(help="How often to look. A page: 1h.")] = "",
    each_time: Annotated[bool, typer.Option("--each-time", help="Go on after a report.")] = False,
    thread: ThreadOption = "main",
) -> Report:
    """Be told when a page changes or a message comes. No model is asked until then."""
    added = agent.schedules.watch(
        text, page=page, sender=sender, words=words, every=every, each_time=each_time, thread=thread
    )
    return added, str(added)


@jobs.command()
def pause(agent: CurrentAgent, id: str) -> Report:
    """Keep a reminder or job from firing."""
    paused = agent.schedules.pause(id)
    return paused, str(paused)


@jobs.command()
def resume(agent: CurrentAgent, id: str) -> Report:
    """Let a paused reminder or job go on."""
    resumed = agent.schedules.resume(id)
    return resumed, str(resumed)


@jobs.command()
def delete(agent: CurrentAgent, id: str) -> Report:
    """Delete a reminder or job."""
    deleted = agent.schedules.delete(id)
    return deleted, f"Deleted: {deleted}"


@jobs.command()
def log(
    agent: CurrentAgent, limit: Annotated[int, typer.Option(min=1, help="How many runs.")] = 30
) -> Report:
    """Show the last runs of reminders and jobs."""
    runs = agent.schedules.log(limit)
    rows = (
        (each.schedule_id, each.due, each.ended, each.outcome, " ".join(each.text.split())[:60])
        for each in runs
    )
    return runs, table(("id", "due", "ended", "outcome", "text"), rows)


@jobs.command("run")
def run_jobs(agent: CurrentAgent, as_json: JsonOption = False) -> None:
    """Run all that is due or has failed, however long it takes."""
    agent.schedules.run_due()
    run_and_report(agent, as_json)


@jobs.command("status")
def status(agent: CurrentAgent) -> Report:
    """Say whether memory is behind and why, and list the texts that were set aside."""
    found = agent.background.status()
    parts = [str(found)]
    if found.withheld:
        parts.append(f"Imported texts that no background work may read: {found.withheld:,}.")
    if found.set_aside:
        rows = ((e.id, e.thread, e.excerpt, e.work, e.reason) for e in found.set_aside)
        parts.append("Set aside; `everthread jobs retry [ID…]` tries them again:")
        parts.append(table(("id", "thread", "text", "left out of", "why"), rows))
    return found, "\n".join(parts)


@jobs.command("retry")
def retry(
    agent: CurrentAgent,
    ids: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Have texts that were set aside read again."""
    agent.background.retry(*ids or ())
    run_and_report(agent, as_json)


@app.command()
def worker(home: CurrentHome) -> None:
    """Do background work until stopped."""
    with opened(home, background=True):
        tell("Working. Ctrl-C stops.")
        while not threading.Event().wait(3600):
            pass


def run_and_report(agent: CurrentAgent, as_json: bool) -> None:
    """Work off every job, and exit with a failure if one is stuck."""
    agent.memory.jobs.retry_now()
    agent.work()
    stuck = [job for job in agent.memory.jobs.all() if job.error]
    lines = [f"{job.key}: {job.error}" for job in stuck]
    if aside := {each.id for each in agent.background.status().set_aside}:
        lines.append(f"Set aside: {counted(len(aside), 'text')}. See `everthread jobs status`.")
    report(as_json, stuck, "\n".join(lines) or "All done.")
    raise typer.Exit(1 if stuck else 0)


def _as_job(schedule: "Schedule") -> dict[str, object]:
    """A schedule with the fields of background work too, so that the JSON list has one shape."""
    return {
        "key": f"{schedule.kind} {schedule.id}",
        "payload": {},
        "due": schedule.next_run.timestamp(),
        "requests": 1,
        "attempts": 0,
        "parked": schedule.paused,
        "error": None,
        "waits_for": None,
        **vars(schedule),
    }
