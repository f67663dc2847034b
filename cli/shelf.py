"""Commands for the shelf and the timeline."""

import typer


def register(app: typer.Typer) -> None:
    pass
