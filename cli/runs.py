"""Commands for tools, the runs that call them, and the approvals that those wait for."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .output import JsonOption, report, show_json, table, tell
from .session import command_group, opened

if TYPE_CHECKING:
    from ..agent import Agent, Approval

runs = command_group(name="runs", help="Turns and tasks: list, inspect and cancel them.")
approvals = command_group(name="approvals", help="Tool calls that wait for your word.")


def register(app: typer.Typer) -> None:
    app.command()(tools)
    app.add_typer(runs)
    app.add_typer(approvals)


def tools(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the model's tools, with their risk and how they have behaved."""
    from ..record.runs import tool_stats

    with opened(context) as agent:
        with agent.memory.record.read() as db:
            known = tool_stats.every(db)
        rows = [
            {
                "tool": tool.name,
                "risk": "by its arguments" if callable(tool.risk) else tool.risk,
                "calls": (habit := known.get(tool.name)) and habit.calls,
                "failures": habit and habit.failures,
                "seconds": habit and round(habit.mean_seconds, 2),
                "guide": habit and habit.guide,
            }
            for tool in sorted(agent.tools(), key=lambda tool: tool.name)
        ]
        for notice in agent.outside.mcp_notices():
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
    with opened(context) as agent:
        found = agent.runs.all(limit, active)
        report(as_json, found, runs_table(agent, limit, active))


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
    with opened(context) as agent:
        pending = agent.approvals.pending()
        report(as_json, pending, "\n\n".join(map(describe, pending)) or "Nothing waits.")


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
    from ..config.errors import InputError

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


def describe(approval: "Approval") -> str:
    if approval.preview:
        return f"{heading(approval)}\n{approval.warning}\n{approval.preview}"
    return f"{heading(approval)}\n{approval.reason}"


def heading(approval: "Approval") -> str:
    arguments = json.dumps(json.loads(approval.arguments), ensure_ascii=False, indent=2)
    return f"Approval {approval.id}, in {approval.thread}: {approval.tool} {arguments}"


def runs_table(agent: "Agent", limit: int, active: bool) -> str:
    rows = (
        (
            str(run.id),
            run.started.astimezone(agent.memory.zone),
            run.thread,
            "task" if run.is_task else "subagent" if run.parent_id else run.terms.driver,
            run.status,
            ", ".join(call.tool for call in agent.runs.calls(run.id) if call.state == "in_doubt"),
        )
        for run in agent.runs.all(limit, active)
    )
    return table(("run", "started", "thread", "by", "status", "in doubt"), rows)
