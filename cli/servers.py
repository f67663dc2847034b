"""`everthread move`"""

from typing import Annotated

import typer

from .output import JsonOption, YesOption, confirm, progress_bar, report
from .session import home_of


def move(
    context: typer.Context,
    url: Annotated[str | None, typer.Argument(help="By default, the setting database_url.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move this home's memory to an empty PostgreSQL database."""
    from .. import agent  # noqa: F401  It declares the tables of every feature.
    from ..features.export.migrate_to_postgres import move_to_server

    confirm("The local record is removed once it is copied whole. Go on?", yes)
    with progress_bar() as progress:
        rows = move_to_server(home_of(context), url, progress)
    report(as_json, {"rows": rows}, f"Moved {rows:,} rows. config.toml now names the database.")
