"""What is due today and what is still open, put together without a model."""

from datetime import datetime, timedelta

from sqlalchemy import select

from ..memory import Memory
from ..record.items import Item, load_items
from ..record.schema import items, observations
from ..secrets import find_secrets
from .offers import is_owners
from .timetable import Timetable

_LINES = 6
_LINE_CHARS = 200
_DAYS_AHEAD = 3


def briefing(memory: Memory, now: datetime, questions: int) -> tuple[str, list[int]]:
    """The text, empty if there is nothing to say, and the items that it quotes."""
    today = now.astimezone(memory.zone).date()
    scheduled = {
        int(each.id): f"{each.next_run:%H:%M} "
        for each in Timetable(memory.record, memory.zone).all()
        if not each.paused and each.next_run > now and each.next_run.date() == today
    }
    days = [str(today + timedelta(days=n)) for n in range(_DAYS_AHEAD + 1)]
    dated = select(observations.c.item_id, observations.c.refers_to).join(items)
    dated = dated.where(observations.c.refers_to.in_(days), items.c.space.is_not(None))
    with memory.record.read() as db:
        noted = db.execute(dated.order_by(observations.c.refers_to)).all()
        sections = {
            "Today": scheduled | {key: "" for key, day in noted if day == days[0]},
            "Soon": {key: f"{day}: " for key, day in noted if day != days[0]},
        }
        found = load_items(db, [key for labels in sections.values() for key in labels])
    parts, sources = [], []
    for title, labels in sections.items():
        fit = {
            label + _line(found[key]): key for key, label in labels.items() if _is_fit(found[key])
        }
        if lines := list(fit)[:_LINES]:
            parts.append("\n".join([title, *(f"• {line}" for line in lines)]))
            sources += (fit[line] for line in lines)
    if questions:
        parts.append(f"Questions that wait for your answer: {questions}")
    return "\n\n".join(["Your briefing", *parts]) if parts else "", sources


def _is_fit(item: Item) -> bool:
    return is_owners(item) and not find_secrets(item.text or "")


def _line(item: Item) -> str:
    return (item.text or "").partition("\n")[0][:_LINE_CHARS]
