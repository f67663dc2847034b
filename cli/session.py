"""Opens the agent that a command works on.

Commands import the rest of Everthread inside their bodies, so that `--help` stays quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from ..agent import Agent
    from ..config.paths import Home

_AFTERWARDS_SECONDS = 3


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
