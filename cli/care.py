"""Commands that check a home and keep it in order."""

import threading
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from .output import JsonOption, progress_bar, report, table, tell
from .session import command_group, home_of, opened

if TYPE_CHECKING:
    from ..agent import Agent

jobs = command_group(name="jobs", help="Background work that is waiting.")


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
    """List the jobs."""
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
        report(as_json, waiting, table(("job", "due", "failures", "last problem"), rows))


@jobs.command("run")
def run_jobs(context: typer.Context, as_json: JsonOption = False) -> None:
    """Run all that is due or has failed, however long it takes."""
    with opened(context) as agent:
        run_and_report(agent, as_json)


def run_and_report(agent: "Agent", as_json: bool) -> None:
    agent.memory.jobs.retry_now()
    agent.work()
    stuck = [job for job in agent.memory.jobs.all() if job.error]
    report(as_json, stuck, "\n".join(f"{job.key}: {job.error}" for job in stuck) or "All done.")
    raise typer.Exit(bool(stuck))
