"""Commands that check a home, mend its indexes, and move its record to a server."""

from typing import Annotated

import typer

from .command import JsonOption, YesOption, home_of, opened
from .output import confirm, progress_bar, report, table

app = typer.Typer()


@app.command()
def doctor(context: typer.Context, as_json: JsonOption = False) -> None:
    """Check settings, stored data and models. It changes nothing."""
    from ..agent.doctor import examine

    checks = list(examine(home_of(context)))
    rows = ((each.name, each.status, each.detail) for each in checks)
    report(as_json, checks, table(("check", "status", "detail"), rows))
    raise typer.Exit(any(each.status == "fault" for each in checks))


@app.command()
def reindex(context: typer.Context, as_json: JsonOption = False) -> None:
    """Rebuild the search indexes from the record."""
    with opened(context) as agent:
        with progress_bar() as progress:
            whole = agent.memory.indexer.rebuild(progress)
            agent.memory.entities.rebuild()
        rest = "" if whole else " Chroma is in use by a running Everthread, which keeps it in step."
        report(as_json, {"keywords": True, "chroma": whole}, f"The indexes are rebuilt.{rest}")


@app.command()
def move(
    context: typer.Context,
    url: Annotated[str | None, typer.Argument(help="By default, the setting database_url.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move this home's memory to an empty PostgreSQL database."""
    from .. import agent  # noqa: F401  It declares the tables of every feature.
    from ..features.export.restoring import move_to_server

    confirm("The local record is removed once it is copied whole. Go on?", yes)
    with progress_bar() as progress:
        rows = move_to_server(home_of(context), url, progress)
    report(as_json, {"rows": rows}, f"Moved {rows:,} rows. config.toml now names the database.")
