"""Commands that show what the model is given, and what that costs."""

from dataclasses import asdict, astuple
from typing import Annotated

import typer

from ..config.wording import dollars
from .output import JsonOption, ThreadOption, report, table
from .session import opened


def log(context: typer.Context, thread: ThreadOption = "main", as_json: JsonOption = False) -> None:
    """Show a thread's observation log."""
    with opened(context) as agent:
        entries, zone = agent.memory.observations(thread), agent.memory.zone
        plain = [
            {
                "id": str(each.item.id),
                "time": each.item.time.astimezone(zone),
                "priority": each.priority,
                "refers_to": each.refers_to,
                "origin": each.item.origin,
                "text": each.item.text,
                "sources": [str(source) for source in each.sources],
            }
            for each in entries
        ]
        text = "\n".join(f"#{each.item.id} {each.render(zone)}" for each in entries)
        report(as_json, plain, text or "Nothing has been observed yet.")


def trace(
    context: typer.Context,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="A message's id; by default the last.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a recent turn's prompt was made of."""
    from . import views

    with opened(context) as agent:
        turn = agent.threads.trace(thread, at)
        requests = [{**asdict(each), "reused_share": each.reused_share} for each in turn.requests]
        report(as_json, {**vars(turn), "requests": requests}, views.trace(turn))


def usage(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, help="How far back to go.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Show tokens and money spent, by day and purpose."""
    from ..record.usage import total_cost

    with opened(context) as agent:
        rows = agent.memory.usage.by_day(days)
        header = ("day", "purpose", "model", "calls", "input", "cached", "output", "cost")
        lines = table(header, ((*astuple(row)[:-1], dollars(row.cost)) for row in rows))
        total = f"Cost in all: {total_cost(rows)}."
        if unpriced := sorted({row.model for row in rows if row.cost is None}):
            total += f" No prices are known for {', '.join(unpriced)}; set model.prices."
        report(as_json, rows, f"{lines}\n{total}")
