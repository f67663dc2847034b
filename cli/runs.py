"""Commands for tools, the runs that call them, and the approvals that those wait for."""

from typing import Annotated, Literal

import typer

from ..config.errors import InputError
from .command import JsonOption, command_group, opened
from .output import report, show_json, table, tell

app = typer.Typer()
runs = command_group(app, "runs", "Turns and tasks: list, inspect and cancel them.")
approvals = command_group(app, "approvals", "Tool calls that wait for your word.")


@app.command()
def tools(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the model's tools, with their risk and how they have behaved."""
    with opened(context) as agent:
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
        report(as_json, rows, table(header, (list(row.values()) for row in rows)))


@runs.command("list")
def list_runs(
    context: typer.Context,
    active: Annotated[bool, typer.Option(help="Only those that run or wait.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: JsonOption = False,
) -> None:
    """List the newest runs."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.runs.all(limit, active)
        report(as_json, found, presenters.runs(found, agent.runs.calls, agent.memory.zone))


@runs.command()
def show(context: typer.Context, run: str, as_json: JsonOption = False) -> None:
    """Show a run's tool calls and what came of each."""
    with opened(context) as agent:
        found = agent.runs.get(run)
        calls = [
            {"tool": c.tool, "arguments": c.arguments, "state": c.state, "result": c.result}
            for c in agent.runs.calls(run)
        ]
        lines = [f"Run {found.id} in {found.thread}: {found.status}"]
        for call in calls:
            lines.append(f"\n{call['tool']} {call['arguments']}")
            lines.append(f"  {call['state']}: {' '.join((call['result'] or '').split())[:300]}")
        report(as_json, {"run": found, "calls": calls}, "\n".join(lines))


@runs.command()
def cancel(context: typer.Context, run: str, as_json: JsonOption = False) -> None:
    """Stop a run, and all that it started."""
    with opened(context) as agent:
        agent.runs.cancel(run)
        report(as_json, agent.runs.get(run), f"Run {run} is cancelled.")


@approvals.command("list")
def list_approvals(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show what waits."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        pending = agent.approvals.pending()
        report(as_json, pending, presenters.approvals(pending))


@approvals.command()
def answer(
    context: typer.Context,
    approval: str,
    decision: Literal["once", "run", "always", "family", "deny"],
    keep: Annotated[
        list[str] | None, typer.Option(help="Spare this row of what it would erase.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Allow a call once, for its run, always, or with its server's read-only tools; or deny it."""
    from .replies import show_turn

    with opened(context, background=True) as agent:
        reply = show_turn(agent, agent.approvals.stream(approval, decision, keep), quiet=as_json)
        if as_json:
            show_json(reply)


@approvals.command()
def allowed(context: typer.Context, as_json: JsonOption = False) -> None:
    """List what runs unasked, and in which situation."""
    with opened(context) as agent:
        found = agent.approvals.allowances()
        report(as_json, found, table(("tool", "situation"), found))


@approvals.command()
def allow(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Let a tool, or mcp:SERVER's read-only tools, run unasked."""
    with opened(context) as agent:
        if not any(name in (tool.name, tool.family) for tool in agent.tools()):
            raise InputError(f"There is no tool named {name!r}. See `everthread tools`.")
        agent.approvals.allow(name)
        report(as_json, {"allowed": name}, f"{name} now runs unasked.")


@approvals.command()
def revoke(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Take that back."""
    with opened(context) as agent:
        agent.approvals.revoke(name)
        report(as_json, {"revoked": name}, f"{name} needs your approval again.")
