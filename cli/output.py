"""Results go to standard output; progress, notices and errors to standard error."""

import dataclasses
import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any

import typer

from .download_bar import download_bar

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ThreadOption = Annotated[str, typer.Option("--thread", "-t", help="The thread's name.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def inert(text: str) -> str:
    """Stored text may hold escape sequences, which a terminal would obey."""
    return _CONTROLS.sub("", text)


def show(text: str) -> None:
    print(inert(text), flush=True)


def tell(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False, indent=2), flush=True)


def report(as_json: bool, value: Any, text: str) -> None:
    if as_json:
        show_json(value)
    else:
        show(text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from rich.cells import cell_len

    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    padded = (
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        )
        for line in lines
    )
    return "\n".join(line.rstrip() for line in padded)


def confirm(question: str, yes: bool) -> None:
    """Go on only if the owner agrees."""
    from ..config.errors import InputError

    if yes:
        return
    if not is_interactive():
        raise InputError(f"{question} Add --yes to confirm.")
    typer.confirm(question, abort=True, err=True)


@contextmanager
def progress_bar() -> Iterator[Any]:
    """A `Progress` function that draws a bar for each stage, if there is a terminal to draw on."""
    from rich.console import Console, RenderableType
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    class Bars(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            return [*super().get_renderables(), *download_bar.rows()]

    stage_name = TextColumn("{task.description}", markup=False)
    columns = (stage_name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    hidden = not sys.stderr.isatty()
    bars = Bars(*columns, console=Console(stderr=True), transient=True, disable=hidden)
    with download_bar.giving_way(), bars:
        tasks: dict[str, Any] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(inert(stage))
            bars.update(tasks[stage], completed=done, total=total)

        yield advance


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `tell` looks the stream up each time, so lines go above a live display and not through it.
        tell(self.format(record))


def show_logs(verbose: bool) -> None:
    logger = logging.getLogger("everthread")
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    download_bar.follow_downloads()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.repr
        }
    return value.isoformat() if isinstance(value, datetime) else str(value)
