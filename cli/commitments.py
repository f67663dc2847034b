"""`everthread commitments`"""

from typing import TYPE_CHECKING, Annotated

import typer

from .command import Commands, CurrentAgent, IdArgument
from .output import Report, presenters

if TYPE_CHECKING:
    from ..agent import Commitment

app = Commands()
group = app.group("commitments", "What you promised or are waiting for, and what I promised.")

DueOption = Annotated[str, typer.Option(help="The day it is due, such as 2031-06-14.")]


@group.command("list")
def list_(
    agent: CurrentAgent,
    state: Annotated[str, typer.Option(help="open, done, dropped, closed or all.")] = "open",
) -> Report:
    """List the open ones, by due date."""
    found = agent.commitments.all(state)
    return found, presenters.commitments(found)


@group.command()
def add(
    agent: CurrentAgent,
    what: str,
    who: Annotated[str, typer.Option(help="owner (you do it), owed (to you) or agent.")] = "owner",
    due: DueOption = "",
) -> Report:
    """Add one."""
    return _report(agent.commitments.add(what, who=who, due=due))


@group.command()
def done(agent: CurrentAgent, commitment: IdArgument) -> Report:
    """Mark one as done."""
    return _report(agent.commitments.done(commitment))


@group.command()
def drop(agent: CurrentAgent, commitment: IdArgument) -> Report:
    """Mark one as called off."""
    return _report(agent.commitments.drop(commitment))


@group.command()
def reopen(agent: CurrentAgent, commitment: IdArgument, due: DueOption = "") -> Report:
    """Open one again, or move its due date."""
    return _report(agent.commitments.reopen(commitment, due=due))


@group.command()
def undo(agent: CurrentAgent, commitment: IdArgument) -> Report:
    """Take back the latest change to one."""
    return _report(agent.commitments.undo(commitment))


def _report(changed: "Commitment | None") -> Report:
    return changed, presenters.commitment(changed)
