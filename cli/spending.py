"""Commands that show what the models cost, and the daily budget of unattended work."""

from dataclasses import astuple
from typing import Annotated

import typer

from ..config.wording import dollars
from .command import JsonOption, opened
from .output import report, table

app = typer.Typer()


@app.command()
def usage(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, help="How far back to go.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Show tokens and money spent, by day and purpose."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        rows = agent.memory.usage.by_day(days)
        header = ("day", "purpose", "model", "calls", "input", "cached", "output", "cost")
        lines = table(header, ((*astuple(row)[:-1], dollars(row.cost)) for row in rows))
        total = f"Cost in all: {presenters.total_cost(rows)}."
        if unpriced := sorted({row.model for row in rows if row.cost is None}):
            total += f" No prices are known for {', '.join(unpriced)}; set model.prices."
        report(as_json, rows, f"{lines}\n{total}")


@app.command()
def budget(
    context: typer.Context,
    more: Annotated[bool, typer.Option("--more", help="Allow another day's worth today.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what unattended work has spent of today's budget."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        today = agent.background.allow_more() if more else agent.background.budget()
        lines = [
            table(("work", "tokens", "known cost"), presenters.budget_shares(today)),
            str(today),
        ]
        if today.reached:
            lines.append(f"{today.reached} `everthread budget --more` lets waiting work go on.")
        report(as_json, today, "\n".join(lines))
