"""Commands for the profile and proposals."""

import typer


def register(app: typer.Typer) -> None:
    pass
