"""Episodes and the timeline as plain text."""

import textwrap
from collections.abc import Sequence

from ..features.shelf.entries import ShelfEntry
from ..features.shelf.topics.timeline import Period
from .output import table


def episodes(found: Sequence[ShelfEntry]) -> str:
    rows = ((f"#{e.id}", e.date, e.shelf, e.category, e.title, e.remark) for e in found)
    return table(("id", "date", "shelf", "category", "title", ""), rows)


def timeline(periods: Sequence[Period], weekly: bool) -> str:
    lines = []
    for period in periods:
        name = f"Week of {period.start}" if weekly else f"{period.start} {period.start:%a}"
        lines.append(f"\n{name}" + f"  messages: {period.messages:,}" * bool(period.messages))
        for topic in period.topics:
            when = topic.started.strftime("%a %H:%M" if weekly else "%H:%M")
            place = topic.thread + ", open" * (not topic.closed)
            lines.append(f"  #{topic.id}  {when}  {topic.title} ({place})")
            lines += textwrap.wrap(
                topic.summary, 100, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
        lines += (f"  #{entry.id}  episode  {entry.title}" for entry in period.episodes)
    return "\n".join(lines).strip() or "Nothing happened in that time."
