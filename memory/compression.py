"""Compressors decide what of a thread's past is in the prompt once the window is full."""

from collections.abc import Callable
from dataclasses import dataclass

from ..record.database import Record
from .budgets import Budgets
from .observations import log
from .window import Window


@dataclass(frozen=True)
class Cut:
    """Which messages stay in the prompt, and what stands in for the earlier ones."""

    window_after: int
    """Messages past this position stay word for word."""
    log: list[int]
    """Ids of the log's parts that stand in for the messages before."""


Compressor = Callable[[Record, Window, Budgets], Cut]


def slide(record: Record, window: Window, budgets: Budgets) -> Cut:
    """Drop the oldest messages, many at once, so that the prompt's start then stands still."""
    return Cut(window.start_keeping(max(budgets.recent, budgets.window // 2), budgets), [])


def swap_in_observations(record: Record, window: Window, budgets: Budgets) -> Cut:
    """Replace the older messages with the observations that are ready. It never waits for any."""
    with record.read() as db:
        parts = log.cover(db, window.branch, window.start_keeping(budgets.recent, budgets))
    after = parts[-1].through if parts else 0
    if window.tokens_after(after, budgets) > budgets.window * 3 // 4:
        # The observer is behind. What falls between log and window is left to recall.
        after = max(after, slide(record, window, budgets).window_after)
    while sum(part.tokens for part in parts) > budgets.log:
        # A reflection stands for all of the distant past, so it is the last to go.
        del parts[1 if parts[0].generation and len(parts) > 1 else 0]
    return Cut(after, [part.id for part in parts])


COMPRESSORS: dict[str, Compressor] = {"observations": swap_in_observations, "off": slide}
