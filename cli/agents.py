"""`everthread agents`"""

from typing import Annotated, Literal

import typer

from .output import JsonOption, YesOption, confirm, report
from .session import command_group, home_of, opened

app = command_group(name="agents", help="Forked agents, each with a memory of its own.")


@app.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the forked agents."""
    from ..agent.forks import fork_names

    names = fork_names(home_of(context))
    report(as_json, names, "\n".join(names) or "There are no forked agents.")


@app.command()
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


@app.command()
def delete(
    context: typer.Context, name: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Erase a forked agent, with its memory and workspace."""
    from ..agent.forks import delete_agent

    confirm(f"Erase the agent {name}, with its memory and workspace, for good?", yes)
    delete_agent(home_of(context), name)
    report(as_json, {"deleted": name}, f"Deleted {name}.")
