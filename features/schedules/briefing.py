"""What is due today and what is still open, put together without a model."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select

from ...memory.memory import Memory
from ...memory.secrets import find_secrets
from ...record.items import load_items
from ...record.runs import approvals
from ...record.schema import items, observations
from ..feature import Feature
from .offers import is_owners
from .timetable import Timetable

_LINES = 6
_LINE_CHARS = 200
_DAYS_AHEAD = 3


def briefing(memory: Memory, now: datetime, features: Sequence[Feature]) -> tuple[str, list[int]]:
    """The text, empty if there is nothing to say, and the items that it quotes."""
    today = now.astimezone(memory.zone).date()
    due = [
        (int(each.id), f"{each.next_run:%H:%M} {each.text}")
        for each in Timetable(memory.record, memory.zone).all()
        if not each.paused and each.next_run > now and each.next_run.date() == today
    ]
    contributed = [feature.briefing(now) for feature in features]
    questions = sum(len(feature.confirmations()) for feature in features)
    days = [str(today + timedelta(days=n)) for n in range(_DAYS_AHEAD + 1)]
    dated = select(items.c.id, items.c.text, observations.c.refers_to).join(observations)
    dated = dated.where(observations.c.refers_to.in_(days), items.c.space.is_not(None))
    with memory.record.read() as db:
        noted = db.execute(dated.order_by(observations.c.refers_to)).all()
        sections = {
            "Today": due + [(key, text) for key, text, day in noted if day == days[0]],
            "Soon": [(key, f"{day}: {text}") for key, text, day in noted if day != days[0]],
        }
        for more in contributed:
            for title, entries in more.items():
                sections.setdefault(title, []).extend(entries)
        questions += len(approvals.pending(db))
        found = load_items(db, [key for entries in sections.values() for key, _ in entries])
    parts, sources = [], []
    for title, entries in sections.items():
        fit = {
            text.partition("\n")[0][:_LINE_CHARS]: key
            for key, text in entries
            if is_owners(found[key]) and not find_secrets(text)
        }
        if lines := list(fit)[:_LINES]:
            parts.append("\n".join([title, *(f"• {line}" for line in lines)]))
            sources += (fit[line] for line in lines)
    if questions:
        parts.append(f"Questions that wait for your answer: {questions}")
    return "\n\n".join(["Your briefing", *parts]) if parts else "", sources
