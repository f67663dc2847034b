"""`everthread agents`"""

from typing import Annotated, Literal

import typer

from .command import Commands, CurrentAgent, CurrentHome, YesOption
from .output import Report, confirm

app = Commands()
group = app.group("agents", "Forked agents, each with a memory of its own.")


@group.command("list")
def list_(home: CurrentHome) -> Report:
    """List the forked agents."""
    names = home.fork_names()
    return names, "\n".join(names) or "There are no forked agents."


@group.command()
def fork(
    agent: CurrentAgent,
    name: str,
    clone: Annotated[
        Literal["nothing", "personalities", "everything"], typer.Option(help="What it starts with.")
    ] = "nothing",
) -> Report:
    """Make another agent."""
    made = {"name": name, "home": agent.fork(name, clone).root}
    return made, f"Made {name}. Talk to it with `everthread --agent {name} chat`."


@group.command()
def delete(home: CurrentHome, name: str, yes: YesOption = False) -> Report:
    """Erase a forked agent, with its memory and workspace."""
    from ..agent.forks import delete_agent

    confirm(f"Erase the agent {name}, with its memory and workspace, for good?", yes)
    delete_agent(home, name)
    return {"deleted": name}, f"Deleted {name}."
