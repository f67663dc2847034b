"""Commands for export and backup."""

import typer


def register(app: typer.Typer) -> None:
    pass
