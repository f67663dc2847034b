"""The newest log lines, in four streams. They are never written to disk."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

STREAMS = ("agent", "memory", "transport", "recall")
KEPT_LINES = 500
_LINE_CHARS = 1_000

_SOURCES: dict[str, tuple[str, ...]] = {
    "recall": ("memory.search", "memory.index", "models.encoders", "models.onnx_model"),
    "memory": ("memory", "record", "checkpoints", "agent.worker", "features.consolidation"),
    "transport": ("ui", "telegram_bot", "cli", "agent.messaging"),
}


@dataclass(frozen=True)
class LogLine:
    number: int
    time: datetime
    level: str
    text: str


class LogBuffer(logging.Handler):
    """A logging handler that keeps the newest lines of each stream."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)
        self.clear()

    def clear(self) -> None:
        self.streams: dict[str, deque[LogLine]] = {
            stream: deque(maxlen=KEPT_LINES) for stream in STREAMS
        }

    def add(self, stream: str, text: str, level: str = "info") -> None:
        line = LogLine(next(self._numbers), datetime.now(UTC), level, text[:_LINE_CHARS])
        self.streams[stream].append(line)

    def emit(self, record: logging.LogRecord) -> None:
        source = record.name.removeprefix("everthread.")
        streams = (stream for stream, names in _SOURCES.items() if source.startswith(names))
        self.add(next(streams, "agent"), record.getMessage(), record.levelname.lower())

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Take in every detail, while the terminal goes on showing only what it did."""
        logger = logging.getLogger("everthread")
        before = logger.level
        for other in logger.handlers:
            if not isinstance(other, LogBuffer):
                other.setLevel(other.level or logger.getEffectiveLevel())
        logger.setLevel(logging.DEBUG)
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(before)
