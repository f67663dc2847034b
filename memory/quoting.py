"""How remembered text is written into a prompt: dated, attributed, and unable to forge either."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

from sqlalchemy import Connection, select

from .record.items import Item, load_items
from .record.schema import threads

Excerpt = list[int]
"""An item's id, and the start and stop of a stretch of its text."""

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_OUR_TAGS = re.compile(r"<(?=\s*/?\s*(?:context|log|messages|personality)\b)", re.IGNORECASE)
_UNTRUSTED = {"other": "from someone else's words", "external": "from an outside source"}


def stamp(time: datetime, zone: tzinfo) -> str:
    local = time.astimezone(zone)
    return f"{local:%Y-%m-%d} {_WEEKDAYS[local.weekday()]} {local:%H:%M}"


def as_one_line(text: str) -> str:
    """Prompts are structured by lines and a few tags, so quoted text may contain neither."""
    return _OUR_TAGS.sub("‹", " ⏎ ".join(line for line in text.splitlines() if line.strip()))


def author(item: Item, assistant: str = "You") -> str:
    if item.kind != "message":
        return f"Note ({_UNTRUSTED[item.origin]})" if item.origin in _UNTRUSTED else "Note"
    if item.role == "assistant":
        return assistant
    name = as_one_line(item.speaker or "")
    if item.role == "user":
        return "Owner" if name.casefold() == "user" else f"{name} (the owner)"
    poses = re.search(r"\b(owner|user|you|assistant|note)\b", name, re.IGNORECASE)
    return f"Someone else named {name!r}" if poses else name


def quote(item: Item, span: Sequence[int], thread: str | None, zone: tzinfo) -> str:
    text, (start, stop) = item.text or "", span
    shown = f"{'…' if start else ''}{text[start:stop]}{'…' if stop < len(text) else ''}"
    place = f", thread {thread}" if thread else ""
    offset = f", from character {start}" if start else ""
    return as_one_line(
        f"[#{item.id}, {stamp(item.time, zone)}{place}{offset}] {author(item)}: {shown}"
    )


def quote_all(db: Connection, excerpts: Sequence[Excerpt], zone: tzinfo) -> list[str]:
    found = load_items(db, [excerpt[0] for excerpt in excerpts])
    names = thread_names(db, found.values())
    return [
        quote(item, span, names.get(item.thread_id), zone)
        for item_id, *span in excerpts
        if (item := found[item_id]).text is not None
    ]


def thread_names(db: Connection, among: Iterable[Item]) -> dict[int, str]:
    ids = {item.thread_id for item in among}
    rows = db.execute(select(threads.c.id, threads.c.name).where(threads.c.id.in_(ids)))
    return {row.id: row.name for row in rows}
