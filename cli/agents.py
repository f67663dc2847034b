"""`everthread agents`"""

from typing import Annotated, Literal

import typer

from .command import JsonOption, YesOption, command_group, home_of, opened
from .output import confirm, report

app = typer.Typer()
group = command_group(app, "agents", "Forked agents, each with a memory of its own.")


@group.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the forked agents."""
    names = home_of(context).fork_names()
    report(as_json, names, "\n".join(names) or "There are no forked agents.")


@group.command()
def fork(
    context: typer.Context,
    name: str,
    clone: Annotated[
        Literal["nothing", "personalities", "everything"], typer.Option(help="What it starts with.")
    ] = "nothing",
    as_json: JsonOption = False,
) -> None:
    """Make another agent."""
    with opened(context) as agent:
        made = {"name": name, "home": agent.fork(name, clone).root}
        report(as_json, made, f"Made {name}. Talk to it with `everthread --agent {name} chat`.")


@group.command()
def delete(
    context: typer.Context, name: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Erase a forked agent, with its memory and workspace."""
    from ..agent.forks import delete_agent

    confirm(f"Erase the agent {name}, with its memory and workspace, for good?", yes)
    delete_agent(home_of(context), name)
    report(as_json, {"deleted": name}, f"Deleted {name}.")
