"""The captures that the server has not acknowledged yet, a file each."""

import time
from contextlib import suppress
from pathlib import Path

from ....config.paths import write_private
from ..protocol import Acknowledgement, Capture

SPOOL_BYTES = 500_000_000
_AGAIN_SECONDS = 60
_TRIM_EVERY = 50
_BEHIND_SECONDS = 10


class CaptureSpool:
    """Keeps captures through an outage or a restart. When it is full, the oldest go."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._added = folder, 0
        self._put_off: dict[str, float] = {}

    def add(self, capture: Capture) -> None:
        name = f"{time.time_ns():020}-{capture.id}.json"
        write_private(self._folder / name, capture.model_dump_json())
        self._added += 1
        if self._added % _TRIM_EVERY == 0:
            self._trim()

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def is_behind(self) -> bool:
        """Whether a capture has waited for longer than sending one takes."""
        lately = f"{time.time_ns() - _BEHIND_SECONDS * 10**9:020}"
        return any(path.name < lately for path in self._folder.glob("*.json"))

    def clear(self) -> int:
        """Delete them all, and say how many there were."""
        for path in (paths := self.files()):
            path.unlink(missing_ok=True)
        return len(paths)

    def next(self) -> Capture | None:
        for path in self.files():
            if self._put_off.get(path.stem.partition("-")[2], 0) <= time.monotonic():
                try:
                    return Capture.model_validate_json(path.read_bytes())
                except (ValueError, FileNotFoundError):
                    path.unlink(missing_ok=True)
        return None

    def settle(self, answer: Acknowledgement) -> None:
        if answer.again:
            self._put_off[answer.id] = time.monotonic() + _AGAIN_SECONDS
            return
        self._put_off.pop(answer.id, None)
        for path in self._folder.glob(f"*-{answer.id}.json"):
            path.unlink(missing_ok=True)

    def _trim(self) -> None:
        size = 0
        for path in reversed(self.files()):
            with suppress(FileNotFoundError):
                if (size := size + path.stat().st_size) > SPOOL_BYTES:
                    path.unlink()
