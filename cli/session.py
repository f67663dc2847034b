"""What commands share: the agent that they work on, and how they are grouped.

Commands import the rest of Everthread inside their bodies, so that `--help` stays quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from .output import JsonOption

if TYPE_CHECKING:
    from ..agent import Agent
    from ..config.paths import Home

_AFTERWARDS_SECONDS = 3


def command_group(name: str, help: str) -> typer.Typer:
    """A group that, given no verb, runs its first."""
    group = typer.Typer(name=name, help=help)

    @group.callback(invoke_without_command=True)
    def first_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
        if not context.invoked_subcommand and (first := group.registered_commands[0].callback):
            first(context, as_json=as_json)

    return group


def home_of(context: typer.Context) -> "Home":
    from ..config.paths import Home

    options = context.find_root().params
    return Home.locate(options["home"], options["agent"])


@contextmanager
def opened(context: typer.Context, *, background: bool = False) -> Iterator["Agent"]:
    """The agent. Once the command has printed its answer, it works off due jobs for a moment."""
    from ..agent import Agent

    with Agent(home_of(context), background=background) as agent:
        yield agent
        agent.work(_AFTERWARDS_SECONDS)
