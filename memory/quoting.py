"""How remembered text is written into a prompt: dated, attributed, and unable to forge either."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo

from sqlalchemy import Connection

from ..record.details import Citation, Detail
from ..record.items import Item, load_items
from ..record.threads import thread_names

Excerpt = list[int]
"""An item's id, and the start and stop of a stretch of its text.

A fourth number counts the other messages that say nearly the same, and are not shown.
"""

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_TAGS = "context|log|messages|outside|personality|profile|result|shelf|task"
_OUR_TAGS = re.compile(rf"<(?=\s*(?:/\s*)?(?:{_TAGS})\b)", re.IGNORECASE)
_KINDS = {
    "fact": "Fact",
    "entity": "Portrait",
    "document": "Document",
    "episode": "Episode",
    "slice": "Topic",
    "commitment": "Commitment",
}


def stamp(time: datetime, zone: tzinfo) -> str:
    local = time.astimezone(zone)
    return f"{local:%Y-%m-%d} {_WEEKDAYS[local.weekday()]} {local:%H:%M}"


def as_one_line(text: str) -> str:
    """The text with no line breaks and none of the prompt's tags, which structure a prompt."""
    return defused(" ⏎ ".join(line for line in text.splitlines() if line.strip()))


def defused(text: str) -> str:
    """The text, unable to open or close one of the prompt's tags."""
    return _OUR_TAGS.sub("‹", text)


def caveat(item: Item) -> str:
    """What a reader must know of where a text that is no message came from."""
    cited = Citation.of(item.detail)
    if cited.file is not None:
        page = f", page {cited.page}" if cited.page else ""
        return as_one_line(f" (from the file {cited.file}{page})")
    if item.origin == "agent" and item.kind == "fact":
        return " (your own inference)"
    if item.origin == "other" and item.speaker:
        return as_one_line(f" (according to {item.speaker!r}, not the owner)")
    untrusted = {"other": " (from someone else's words)", "external": " (from an outside source)"}
    return untrusted.get(item.origin, "")


def _validity(item: Item, zone: tzinfo) -> str:
    detail = Detail.of(item.detail)
    if detail.until:
        end = datetime.fromisoformat(detail.until).astimezone(zone)
        return f", true only until {end:%Y-%m-%d}"
    return ", since changed" if detail.past else ""


def author(item: Item, assistant: str = "You") -> str:
    if item.kind != "message":
        return _KINDS.get(item.kind, "Note") + caveat(item)
    if item.role == "assistant":
        return assistant
    name = as_one_line(item.speaker or "")
    if item.role == "user":
        return "Owner" if name.casefold() == "user" else f"{name} (the owner)"
    poses = re.search(
        rf"\b(owner|user|you|assistant|note|{'|'.join(_KINDS.values())})\b", name, re.IGNORECASE
    )
    return f"Someone else named {name!r}" if poses else name


def quote(item: Item, span: Sequence[int], thread: str | None, zone: tzinfo) -> str:
    text, (start, stop, *twins) = item.text or "", span
    shown = f"{'…' if start else ''}{text[start:stop]}{'…' if stop < len(text) else ''}"
    when = stamp(item.time, zone) + _validity(item, zone)
    place = f", thread {thread}" if thread else ""
    offset = f", from character {start}" if start else ""
    more = f", and {twins[0]} more like it" if twins else ""
    return as_one_line(f"[#{item.id}, {when}{place}{offset}{more}] {author(item)}: {shown}")


def quote_all(db: Connection, excerpts: Sequence[Excerpt], zone: tzinfo) -> list[str]:
    found = load_items(db, [excerpt[0] for excerpt in excerpts])
    names = thread_names(db, found.values())
    return [
        quote(item, span, names.get(item.thread_id), zone)
        for item_id, *span in excerpts
        if (item := found[item_id]).text is not None
    ]
