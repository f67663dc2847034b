"""The newest log lines, in four streams. They are never written to disk."""

import itertools
import logging
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ....agent import (
    ApprovalNeeded,
    Failed,
    Finished,
    Recalled,
    Restarted,
    Started,
    Step,
    Stopped,
    ToolCalled,
    ToolReturned,
    Update,
)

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
    """One line of a log stream."""

    number: int
    time: float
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
        line = LogLine(next(self._numbers), time.time(), level, text[:_LINE_CHARS])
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


def log_turn(logs: LogBuffer, update: Update, began: float) -> None:
    """Log a turn's event, in names and numbers only: never what was said."""
    name = f"Turn {update.run_id}"
    match event := update.event:
        case Started():
            channel = update.channel.partition(":")[0] or "Python"
            logs.add("agent", f"{name} began in the thread {update.thread}.")
            logs.add("transport", f"{name} came in through {channel}.")
        case Recalled():
            arms = Counter(arm for hit in event.hits for arm in hit.arms)
            found = "".join(f", {count} by {arm}" for arm, count in arms.most_common())
            logs.add("recall", f"{name} recalled {len(event.hits)}{found}.")
        case Step(done=True, path=("recall",)):
            logs.add("recall", f"{name}: recall took {event.seconds * 1000:,.0f} ms.")
        case ToolCalled():
            logs.add("agent", f"{name} called {event.name}.")
        case ToolReturned(failed=True):
            logs.add("agent", f"{name}: {event.name} failed.", "warning")
        case ApprovalNeeded():
            logs.add("agent", f"{name} waits for approval of {event.approval.tool}.")
        case Restarted():
            logs.add("agent", f"{name}: the model broke off and was asked again.", "warning")
        case Failed(error=Stopped()):
            logs.add("agent", f"{name} was stopped.")
        case Failed():
            logs.add("agent", f"{name} got no reply ({type(event.error).__name__}).", "error")
        case Finished():
            logs.add("agent", f"{name} ended after {time.monotonic() - began:.2f} s.")
            logs.add("memory", f"{name}: the reply is stored as message {event.reply.id}.")
