"""Commands for the sandbox."""

import typer


def register(app: typer.Typer) -> None:
    pass
