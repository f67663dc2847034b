"""Imports from the dashboard. They run beside the requests, so that a page may come and go."""

import logging
import re
import secrets
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from ...agent import Agent, EverthreadError, ImportReport
from ...config.errors import InputError, StorageError, one_line
from .advice import in_page_words
from .live.hub import TurnHub

log = logging.getLogger(__name__)

KEPT_SECONDS = 3600
"""How long an upload waits to be imported."""
_REDRAW_SECONDS = 0.7


@dataclass
class ImportRun:
    """One press of Import, as far as it has got."""

    into: str
    """The other agent that it goes to, if it does."""
    options: dict[str, Any]
    """Those of `import_files`. If it must be repeated, the form shows them again."""
    is_running: bool = True
    stage: str = "Reading"
    done: int = 0
    total: int = 0
    reports: list[ImportReport] = field(default_factory=list)
    problem: str = ""


class UploadedImports:
    """One agent's uploads that wait to be imported, and its latest import."""

    def __init__(self, hub: TurnHub) -> None:
        self._hub, self._folder = hub, hub.agent.home.uploads / "import"
        self._lock, self._drawn = threading.Lock(), 0.0
        self._erasures = hub.stamp().erasures
        self.run: ImportRun | None = None

    @property
    def is_running(self) -> bool:
        return bool(self.run and self.run.is_running)

    def waiting(self) -> list[Path]:
        return sorted(path for path in self._folder.rglob("*") if path.is_file())

    def sweep(self) -> None:
        """Drop old uploads; and after an erasure the report, which may hold its text."""
        with self._lock:
            if self.is_running:
                return
            if (erasures := self._hub.stamp().erasures) != self._erasures:
                self._erasures, self.run = erasures, None
            for path in self.waiting():
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                        path.unlink()

    def add(self, name: str, content: BinaryIO) -> None:
        """A document is known by its path, so that is made of its name alone where it can be."""
        path = self._folder / Path(name).name
        if path.exists():  # Exports share names, such as result.json.
            path = self._folder / secrets.token_hex(4) / path.name
        try:
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
        except (OSError, ValueError) as error:
            with suppress(OSError, ValueError):
                path.unlink()
            raise StorageError(f"{name} could not be stored: {one_line(error)}.") from None

    def clear(self) -> None:
        with self._lock:
            if self.is_running:
                raise InputError("These files are being imported.")
            shutil.rmtree(self._folder, ignore_errors=True)
            self.run = None

    def start(self, target: Agent, into: str, options: dict[str, Any]) -> None:
        """Import what waits. A second press, during the import or just after it, does nothing."""
        with self._lock:
            paths = self.waiting()
            if self.is_running or (self.run and not paths):
                return
            if not paths:
                raise InputError("Choose a file first.")
            self.run = run = ImportRun(into, options)
        arguments = (run, target, paths)
        threading.Thread(target=self._import, args=arguments, name="import", daemon=True).start()

    def worded(self, text: object) -> str:
        """A message about the uploads, without their folder."""
        folder = re.escape(str(self._folder))
        return in_page_words(re.sub(rf"{folder}[\\/]([0-9a-f]{{8}}[\\/])?", "", str(text)))

    def _import(self, run: ImportRun, target: Agent, paths: list[Path]) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            run.stage, run.done, run.total = stage, done, total
            if time.monotonic() - self._drawn > _REDRAW_SECONDS:
                self._drawn = time.monotonic()
                self._hub.changed()

        try:
            run.reports = target.memory.import_files(
                paths, wait=False, progress=progress, **run.options
            )
            if not any(each.notes for each in run.reports):  # A note may ask for a repeat.
                for path in paths:
                    path.unlink(missing_ok=True)
        except EverthreadError as error:
            run.problem = str(error)
        except Exception:
            log.exception("An import failed.")
            run.problem = "The import failed. Logs, under Settings, may say why."
        finally:
            run.is_running = False
            self._hub.changed()
