"""A page of the past, as every interface gets it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...config.wording import counted
from ..search.hits import Hit


@dataclass(frozen=True)
class OutlinePeriod:
    """A day, month or year in an outline."""

    name: str
    """Written as `since` and `until` take it."""
    total: int
    """How many memories of that time are on the subject."""
    ids: list[str]
    """Those of them that are among the page's hits."""


@dataclass(frozen=True)
class PastPage:
    """Hits in the order in which to read them, and how many there are in all."""

    hits: list[Hit]
    summary: str
    """A sentence on what was found, and which part of it this is."""
    total: int
    total_is_exact: bool = True
    """False if there were too many to count, so that `total` is a lower bound."""
    next_offset: int | None = None
    """Where the next page starts. None on the last."""
    periods: list[OutlinePeriod] = field(default_factory=list)
    """Of an outline, in time order."""

    def sections(self) -> Iterator[tuple[str, list[Hit]]]:
        """The hits under their headings. Only an outline has any."""
        if self.hits and not self.periods:
            yield "", self.hits
        for period in self.periods:
            heading = f"{period.name}: {counted(period.total, 'mention')}"
            yield heading, [hit for hit in self.hits if hit.id in period.ids]
