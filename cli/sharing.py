"""Commands for `everthread mcp`."""

from typing import Annotated

import typer

from .session import home_of


def mcp(
    context: typer.Context,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let the assistant store facts, under its name.")
    ] = False,
) -> None:
    """Serve the memory to another assistant, over MCP on standard input and output."""
    from ..agent import Agent
    from ..ui.api.mcp_server import memory_server

    # An editor may start one for each window, and none of them should run jobs or call a model.
    with Agent(home_of(context), background=False) as agent:
        memory_server(agent, allow_writes=allow_writes).run()


def register(app: typer.Typer) -> None:
    app.command()(mcp)
