"""What every command is built from: common options, groups, and the agent that it works on.

Commands import the rest of Everthread inside their bodies, so that `--help` stays quick.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError

if TYPE_CHECKING:
    from ..agent import Agent
    from ..config.paths import Home

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ThreadOption = Annotated[str, typer.Option("--thread", "-t", help="The thread's name.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
IdArgument = Annotated[str, typer.Argument(metavar="ID")]

_AFTERWARDS_SECONDS = 3


def command_group(app: typer.Typer, name: str, help: str) -> typer.Typer:
    """Add a group that, given no verb, runs its first."""
    group = typer.Typer(name=name, help=help)
    app.add_typer(group)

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


def read_time(
    agent: "Agent", option: str, text: str | None, *, whole_day: bool = False
) -> datetime | None:
    """An option's time. With `whole_day`, a date without a time means the end of that day."""
    if text is None:
        return None
    try:
        moment = agent.memory.parse_time(text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if whole_day and not re.search(r":|T\d|^\d{9}", text):
        moment += timedelta(days=1, microseconds=-1)
    return moment
