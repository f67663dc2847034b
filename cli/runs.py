"""Commands for tools, the runs that call them, their approvals, and what the models cost."""

from dataclasses import astuple
from typing import Annotated, Literal

import typer

from ..config.errors import InputError
from ..config.wording import dollars
from .command import Commands, CurrentAgent, CurrentHome, JsonOption, opened
from .output import Report, presenters, table, tell

app = Commands()
runs = app.group("runs", "Turns and tasks: list, inspect and cancel them.")
approvals = app.group("approvals", "Tool calls that wait for your word.")


@app.command()
def tools(agent: CurrentAgent) -> Report:
    """List the model's tools, with their risk and how they have behaved."""
    known, rows = agent.memory.tool_stats(), []
    for tool in sorted(agent.tools(), key=lambda tool: tool.name):
        stats = known.get(tool.name)
        rows.append(
            {
                "tool": tool.name,
                "risk": "by its arguments" if callable(tool.risk) else tool.risk,
                "calls": stats and stats.calls,
                "failures": stats and stats.failures,
                "seconds": stats and round(stats.mean_seconds, 2),
                "guide": stats and stats.guide,
            }
        )
    for notice in agent.integrations.mcp_notices():
        tell(notice)
    header = ("tool", "risk", "calls", "failures", "seconds", "guide")
    return rows, table(header, (list(row.values()) for row in rows))


@runs.command("list")
def list_runs(
    agent: CurrentAgent,
    active: Annotated[bool, typer.Option(help="Only those that run or wait.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 20,
) -> Report:
    """List the newest runs."""
    found = agent.runs.all(limit, active)
    return found, presenters.runs(found, agent.runs.calls, agent.memory.zone)


@runs.command()
def show(agent: CurrentAgent, run: str) -> Report:
    """Show a run's tool calls and what came of each."""
    found = agent.runs.get(run)
    calls = [
        {"tool": c.tool, "arguments": c.arguments, "state": c.state, "result": c.result}
        for c in agent.runs.calls(run)
    ]
    lines = [f"Run {found.id} in {found.thread}: {found.status}"]
    for call in calls:
        lines.append(f"\n{call['tool']} {call['arguments']}")
        lines.append(f"  {call['state']}: {' '.join((call['result'] or '').split())[:300]}")
    return {"run": found, "calls": calls}, "\n".join(lines)


@runs.command()
def cancel(agent: CurrentAgent, run: str) -> Report:
    """Stop a run, and all that it started."""
    agent.runs.cancel(run)
    return agent.runs.get(run), f"Run {run} is cancelled."


@approvals.command("list")
def list_approvals(agent: CurrentAgent) -> Report:
    """Show what waits."""
    pending = agent.approvals.pending()
    return pending, presenters.approvals(pending)


@approvals.command()
def answer(
    home: CurrentHome,
    approval: str,
    decision: Literal["once", "run", "always", "family", "deny"],
    keep: Annotated[
        list[str] | None, typer.Option(help="Spare this row of what it would erase.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Allow a call once, for its run, always, or with its server's read-only tools; or deny it."""
    from .replies import show_turn

    with opened(home, background=True) as agent:
        show_turn(agent, agent.approvals.stream(approval, decision, keep), as_json=as_json)


@approvals.command()
def allowed(agent: CurrentAgent) -> Report:
    """List what runs unasked, and in which situation."""
    found = agent.approvals.allowances()
    return found, table(("tool", "situation"), found)


@approvals.command()
def allow(agent: CurrentAgent, name: str) -> Report:
    """Let a tool, or mcp:SERVER's read-only tools, run unasked."""
    if not any(name in (tool.name, tool.family) for tool in agent.tools()):
        raise InputError(f"There is no tool named {name!r}. See `everthread tools`.")
    agent.approvals.allow(name)
    return {"allowed": name}, f"{name} now runs unasked."


@approvals.command()
def revoke(agent: CurrentAgent, name: str) -> Report:
    """Take that back."""
    agent.approvals.revoke(name)
    return {"revoked": name}, f"{name} needs your approval again."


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
