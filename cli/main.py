"""The `everthread` command."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from ..config.allocator import use_one_arena
from ..config.errors import EverthreadError
from ..config.privacy import disable_telemetry
from .output import show, show_logs, tell

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="A personal AI agent that has no sessions and does not forget.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(version("everthread"))
        raise typer.Exit


@app.callback()
def options(
    home: Annotated[Path | None, typer.Option(help="The folder that holds all your data.")] = None,
    agent: Annotated[str | None, typer.Option(help="Work on this forked agent.")] = None,
    member: Annotated[str | None, typer.Option(help="Work as this member.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log details.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    show_logs(verbose)


# The modules that hold commands, in the order in which `--help` lists them.
for name in (
    "demo",
    "setup",
    "talk",
    "memory",
    "past",
    "imports",
    "forget",
    "threads",
    "entities",
    "personalities",
    "agents",
    "members",
    "settings",
    "accounts",
    "mail",
    "serve",
    "service",
    "devices",
    "companion",
    "commitments",
    "jobs",
    "channels",
    "runs",
    "shelf",
    "pins",
    "night",
    "sandbox",
    "browser",
    "integrations",
    "maintenance",
    "update",
):
    app.add_typer(import_module(f".{name}", __package__).app)


def main() -> None:
    # A command mostly imports, which makes no garbage, and its end frees everything anyway.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # NumPy's threads would spin for a tenth of a second when they start, and after each product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    use_one_arena()
    disable_telemetry()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        sys.exit(app(standalone_mode=False))
    except (EverthreadError, OSError) as error:
        tell(str(error))
        sys.exit(1)
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        tell(error.format_message())
        sys.exit(2)
