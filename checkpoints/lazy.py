"""Opens the checkpoints when first needed, since LangGraph takes seconds to import."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.plugins import LANGCHAIN_IMPORT

if TYPE_CHECKING:
    from .store import Checkpoints


class LazyCheckpoints:
    """The checkpoints in an SQLite file, or at a PostgreSQL address."""

    def __init__(self, place: Path | str) -> None:
        self._place, self._opening = place, threading.Lock()
        self._open: Checkpoints | None = None

    def load(self) -> "Checkpoints":
        with LANGCHAIN_IMPORT:
            from .store import Checkpoints

        with self._opening:
            self._open = self._open or Checkpoints(self._place)
            return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()
