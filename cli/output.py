"""Results go to standard output; progress, notices and errors to standard error."""

import atexit
import dataclasses
import json
import logging
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import typer

from ..config.errors import InputError
from ..models.download import downloads


class _LatePresenters:
    """Imports `presenters` when it is used: it brings in the agent, which would slow `--help`."""

    def __getattr__(self, name: str) -> Any:
        from ..agent.messaging import presenters

        return getattr(presenters, name)


if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from ..agent.messaging import presenters
else:
    presenters = _LatePresenters()

Report = tuple[Any, str]
"""A command's result: the value that `--json` prints, and the text that is printed otherwise."""


_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def inert(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    return _CONTROLS.sub("", text)


def show(text: str) -> None:
    """Print a result."""
    print(inert(text), flush=True)


def tell(text: str) -> None:
    """Print a notice, apart from the results."""
    print(inert(text), file=sys.stderr, flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False, indent=2), flush=True)


def report(as_json: bool, value: Any, text: str) -> None:
    """Print a `Report`, for a command that has more to say or do after it."""
    if as_json:
        show_json(value)
    else:
        show(text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from rich.cells import cell_len, set_cell_size

    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


def confirm(question: str, yes: bool) -> None:
    """Go on only if the owner agrees."""
    if yes:
        return
    if not is_interactive():
        raise InputError(f"{question} Add --yes to confirm.")
    typer.confirm(question, abort=True, err=True)


class DownloadBar:
    """The bar for model downloads. It is drawn unless another display has the terminal."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._other_displays = 0
        self._lock = threading.Lock()

    def follow_downloads(self) -> None:
        downloads.listeners.add(self._start_or_stop)
        atexit.register(self._start_or_stop, displays=1)  # Gives the cursor back after Ctrl-C.

    def rows(self) -> "list[RenderableType]":
        """The bar, or nothing if no download is under way."""
        if not (progress := downloads.progress()):
            return []
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(progress.total, progress.done, width=20)
        row.add_row(Text(progress.title), bar, progress.amount)
        return [row]

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Hide the bar from another live display, which may show `rows` itself."""
        self._start_or_stop(displays=1)
        try:
            yield
        finally:
            self._start_or_stop(displays=-1)

    def _start_or_stop(self, displays: int = 0) -> None:
        with self._lock:
            self._other_displays += displays
            is_wanted = downloads.progress() and not self._other_displays and sys.stderr.isatty()
            if is_wanted and not self._live:
                from rich.console import Console, Group
                from rich.live import Live

                self._live = Live(
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=sys.stdout.isatty(),  # Or results would leave by stderr.
                    get_renderable=lambda: Group(*self.rows()),
                )
                self._live.start()
            elif self._live and not is_wanted:
                self._live.stop()
                self._live = None


download_bar = DownloadBar()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A `Progress` function that draws a bar for each stage, if there is a terminal to draw on."""
    from rich import progress
    from rich.console import Console

    class Bars(progress.Progress):
        def get_renderables(self) -> Iterable["RenderableType"]:
            return [*super().get_renderables(), *download_bar.rows()]

    stage_name = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    hidden = not sys.stderr.isatty()
    bars = Bars(stage_name, *columns, console=Console(stderr=True), transient=True, disable=hidden)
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
    handler = _ToStandardError()
    # The dashboard's log keeps such a line. Here it would stand twice, once as the error.
    handler.addFilter(lambda record: verbose or not hasattr(record, "is_raised"))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    download_bar.follow_downloads()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.repr
        }
    return value.isoformat() if isinstance(value, datetime) else str(value)
