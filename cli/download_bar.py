"""The terminal's one progress bar for model downloads."""

import atexit
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..models.download import downloads

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


class DownloadBar:
    """Draws itself while a download lasts, unless another display has the terminal."""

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
        """For another live display, which may show `rows` itself. Two would garble each other."""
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
