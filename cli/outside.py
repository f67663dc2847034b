"""Commands for skills and MCP servers."""

import typer


def register(app: typer.Typer) -> None:
    pass
