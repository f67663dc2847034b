"""Commands that take a whole home out."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from .output import JsonOption, progress_bar, report
from .session import home_of


def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    as_json: JsonOption = False,
) -> None:
    """Write everything as Markdown and JSON Lines, without settings or keys."""
    from ..agent import Agent

    with Agent(home_of(context), background=False) as agent, progress_bar() as progress:
        done = agent.transfer.export(folder, progress)
    report(as_json, done, str(done))


def backup(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(help="A new or empty folder; by default, one beside the home.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the home, settings and keys included, while the agent runs."""
    from ..agent import Agent

    home = home_of(context)
    beside = f"{(home.parent or home).root}-backup-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    with Agent(home, background=False) as agent:
        path = agent.transfer.backup(folder or beside)
    report(as_json, {"path": path}, f"Copied to {path}. To use it, give it as --home.")


def register(app: typer.Typer) -> None:
    app.command()(export)
    app.command()(backup)
