"""Commands for reminders and the Telegram bot."""

import typer


def register(app: typer.Typer) -> None:
    pass
