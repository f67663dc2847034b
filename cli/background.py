"""Commands for unattended work: how far memory has got, and the daily budget."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.wording import dollars
from .maintenance import jobs, run_and_report
from .output import JsonOption, report, table
from .session import opened

if TYPE_CHECKING:
    from ..record.spending.budget import BudgetStatus


@jobs.command("status")
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Say whether memory is behind and why, and list the texts that were set aside."""
    with opened(context) as agent:
        found = agent.background.status()
        parts = [str(found)]
        if found.withheld:
            parts.append(f"Imported texts that no background work may read: {found.withheld:,}.")
        if found.set_aside:
            rows = ((e.id, e.thread, e.excerpt, e.work, e.reason) for e in found.set_aside)
            parts.append("Set aside; `everthread jobs retry [ID…]` tries them again:")
            parts.append(table(("id", "thread", "text", "left out of", "why"), rows))
        report(as_json, found, "\n".join(parts))


@jobs.command("retry")
def retry(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Have texts that were set aside read again."""
    with opened(context) as agent:
        agent.background.retry(*ids or ())
        run_and_report(agent, as_json)


def budget(
    context: typer.Context,
    more: Annotated[bool, typer.Option("--more", help="Allow another day's worth today.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what unattended work has spent of today's budget."""
    with opened(context) as agent:
        today = agent.background.allow_more() if more else agent.background.budget()
        report(as_json, today, _written(today))


def register(app: typer.Typer) -> None:
    app.command()(budget)


def _written(today: "BudgetStatus") -> str:
    from ..record.spending.shares import TITLES

    rows = ((TITLES[k], f"{v.tokens:,}", dollars(v.dollars)) for k, v in today.shares.items())
    lines = [table(("work", "tokens", "known cost"), rows), str(today)]
    if today.reached:
        lines.append(f"{today.reached} `everthread budget --more` lets waiting work go on.")
    return "\n".join(lines)
