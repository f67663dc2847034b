"""Commands that show what the models cost, and the daily budget of unattended work."""

from dataclasses import astuple
from typing import Annotated

import typer

from ..config.wording import dollars
from .command import Commands, CurrentAgent
from .output import Report, presenters, table

app = Commands()


@app.command()
def usage(
    agent: CurrentAgent, days: Annotated[int, typer.Option(min=1, help="How far back to go.")] = 30
) -> Report:
    """Show tokens and money spent, by day and purpose."""

    rows = agent.memory.usage.by_day(days)
    header = ("day", "purpose", "model", "calls", "input", "cached", "output", "cost")
    lines = table(header, ((*astuple(row)[:-1], dollars(row.cost)) for row in rows))
    total = f"Cost in all: {presenters.total_cost(rows)}."
    if unpriced := sorted({row.model for row in rows if row.cost is None}):
        total += f" No prices are known for {', '.join(unpriced)}; set model.prices."
    return rows, f"{lines}\n{total}"


@app.command()
def budget(
    agent: CurrentAgent,
    more: Annotated[bool, typer.Option("--more", help="Allow another day's worth today.")] = False,
) -> Report:
    """Show what unattended work has spent of today's budget."""

    today = agent.background.allow_more() if more else agent.background.budget()
    lines = [
        table(("work", "tokens", "known cost"), presenters.budget_shares(today)),
        str(today),
    ]
    if today.reached:
        lines.append(f"{today.reached} `everthread budget --more` lets waiting work go on.")
    return today, "\n".join(lines)
