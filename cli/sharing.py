"""Commands for `everthread mcp`."""

import typer


def register(app: typer.Typer) -> None:
    pass
