"""How remembered text is written into a prompt: dated, attributed, and unable to forge either."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo

from sqlalchemy import Connection

from ..record.details import Citation, Detail, FactDetail
from ..record.items import Item, load_items
from ..record.threads import thread_names
from .updates import FactUpdate, updates_of

Excerpt = list[int]
"""An item's id, and the start and stop of a stretch of its text.

A fourth number counts the other messages that say nearly the same, and are not shown.
"""

# Past this many lines, those of one day and thread share a date, which is a sixth of each.
_LONG_LIST = 30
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


def quote(
    item: Item,
    span: Sequence[int],
    thread: str | None,
    zone: tzinfo,
    updates: Sequence[FactUpdate] = (),
    *,
    same_sitting: bool = False,
) -> str:
    """One line. With `same_sitting` it leaves its day and thread to the line before."""
    text, (start, stop, *twins) = item.text or "", span
    updates = [each for each in updates if each.touches(start, stop)]
    marked = _marked(text, start, stop, updates, zone)
    shown = f"{'…' if start else ''}{marked}{'…' if stop < len(text) else ''}"
    when = f"{item.time.astimezone(zone):%H:%M}" if same_sitting else stamp(item.time, zone)
    if item.kind == "fact" and (about := FactDetail.of(item.detail).about):
        when += f", about {about}"
    when += _validity(item, zone) + "".join(_note(item, each) for each in updates)
    place = f", thread {thread}" if thread and not same_sitting else ""
    offset = f", from character {start}" if start else ""
    more = f", and {twins[0]} more like it" if twins else ""
    shown_id = Detail.of(item.detail).known_as or item.id
    return as_one_line(f"[#{shown_id}, {when}{place}{offset}{more}] {author(item)}: {shown}")


def _note(item: Item, update: FactUpdate) -> str:
    """What the heading says of an update that is not marked in the text."""
    if update.ended is None and update.other:
        return f", conflicts with #{update.other.id}: ask the owner which is right"
    if update.span:
        return ""
    is_all_past = Detail.of(item.detail).past
    return ("" if is_all_past else ", partly outdated") + _see(update)


def _see(update: FactUpdate) -> str:
    return f", replaced by #{update.other.id}" if update.other else ""


def _marked(text: str, start: int, stop: int, updates: Sequence[FactUpdate], zone: tzinfo) -> str:
    """The stretch of the text, with the words that stated an ended fact in brackets."""
    parts, at = [], start
    for each in sorted(updates, key=lambda each: each.span or (0, 0)):
        if each.span and each.ended:
            left = max(each.span[0], at)
            right = max(left, min(each.span[1], stop))
            mark = f"outdated as of {each.ended.astimezone(zone):%Y-%m-%d}{_see(each)}"
            parts += [text[at:left], f"⟦{mark}: {text[left:right]}⟧"]
            at = right
    return "".join([*parts, text[at:stop]])


def quote_all(db: Connection, excerpts: Sequence[Excerpt], zone: tzinfo) -> list[str]:
    """The excerpts as lines, with what is outdated or disputed in them marked."""
    found = load_items(db, [excerpt[0] for excerpt in excerpts])
    names, updates = thread_names(db, found.values()), updates_of(db, found.values())
    lines, last = [], None
    for item_id, *span in excerpts:
        if (item := found[item_id]).text is not None:
            thread, changed = names.get(item.thread_id), updates.get(item_id, ())
            sitting = (thread, item.time.astimezone(zone).date())
            same = len(excerpts) > _LONG_LIST and sitting == last
            lines.append(quote(item, span, thread, zone, changed, same_sitting=same))
            last = sitting
    return lines
