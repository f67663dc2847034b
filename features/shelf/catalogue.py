"""The generated pages: INDEX.md under its ceiling, and a page a month that lists everything."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from ...models.tokens import count_tokens, head_within
from .entries import SHARED, ShelfEntry

INDEX = "INDEX.md"
MONTHS = "index"
README = "README.md"
ENTRY_TOKENS = 80
INDEX_TOKENS = 2_000

# Dates and file names take more tokens than their length suggests.
_LINE_TOKENS = ENTRY_TOKENS * 4 // 5
_TITLE_TOKENS = 18
_NAMED_MONTHS = 12


def readme() -> str:
    return Path(__file__).with_name("for_readers.md").read_text(encoding="utf-8")


def is_generated(path: str) -> bool:
    return path == INDEX or bool(re.fullmatch(rf"{MONTHS}/\d{{4}}-\d\d\.md", path))


def pages(entries: Sequence[ShelfEntry]) -> dict[str, str]:
    """Each generated file by its path. The entries are those of one shelf, newest first."""
    found, folded = {INDEX: index(entries)}, _folded(entries)
    for month, of_month in groupby(entries, month_of):
        lines = (_line(entry, "../", _remark(entry, folded)) for entry in of_month)
        found[f"{MONTHS}/{month}.md"] = "\n".join([f"# Episodes of {month}\n", *lines, ""])
    return found


def index(entries: Sequence[ShelfEntry], ceiling: int = INDEX_TOKENS) -> str:
    head = "# Episodes\n\nNewest first. This page is generated: edit the episodes, not it.\n"
    months = [(month, len([*each])) for month, each in groupby(entries, month_of)]
    named = months[: min(_NAMED_MONTHS, ceiling // 100)]
    links = ", ".join(f"[{month}]({MONTHS}/{month}.md) ({count})" for month, count in named)
    earlier = f", and earlier months in {MONTHS}/" if len(named) < len(months) else ""
    foot = f"\nAll {len(entries)} by month: {links}{earlier}.\n" if entries else "None yet.\n"
    room, lines, folded = ceiling - count_tokens(f"{head}\n{foot}"), [], _folded(entries)
    for entry in entries:
        if not _remark(entry, folded) and count_tokens(line := _line(entry)) <= ENTRY_TOKENS:
            if (room := room - count_tokens(f"{line}\n")) < 0:
                break
            lines.append(line)
    return "\n".join([head, *lines, foot])


def section(entries: Sequence[ShelfEntry], ceiling: int) -> str:
    """For the prompt: the shared shelf's index and the projects' names, all within the ceiling."""
    if not entries:
        return ""
    lines = ["Episodes record past work. Open one with shelf_read; memory_recall finds them all."]
    others = Counter(entry.shelf for entry in entries if entry.shelf != SHARED)
    if others:
        named = ", ".join(f"{name}/{INDEX} ({count})" for name, count in others.items())
        lines.append(f"Project shelves: {_clipped(named, ceiling // 8)}")
    frame = "<shelf>\n{}\n</shelf>".format
    if shared := [entry for entry in entries if entry.shelf == SHARED]:
        lines.append(index(shared, ceiling - count_tokens(frame("\n".join(lines))) - 1).strip())
    return frame("\n".join(lines))


def month_of(entry: ShelfEntry) -> str:
    return entry.date.isoformat()[:7]


def link_to(entry: ShelfEntry, up: str = "") -> str:
    return f"[{_clipped(entry.title, _TITLE_TOKENS)}]({up}{url_of(entry.path)})"


def _folded(entries: Sequence[ShelfEntry]) -> set[str]:
    standing = (entry for entry in entries if entry.state == "shelved" and not entry.outdated)
    return {path for entry in standing for path in entry.folds if path != entry.path}


def _remark(entry: ShelfEntry, folded: set[str]) -> str:
    if entry.state == "expired":
        return "expired"
    if entry.outdated:
        return "a fact that it rests on has changed since"
    return "folded into a rollup" if entry.path in folded else ""


def _line(entry: ShelfEntry, up: str = "", remark: str = "") -> str:
    start = f"- {entry.date} {link_to(entry, up)}"
    if entry.outdated or entry.state == "expired":
        return f"{start} ({remark})"
    start += f" ({remark}): " if remark else ": "
    return start + _clipped(entry.digest, max(_LINE_TOKENS - count_tokens(start), 1))


def _clipped(text: str, tokens: int) -> str:
    """The text, cut to that size, and unable to become a link or a tag."""
    text = text.translate(str.maketrans("[]<\\", "()‹/"))
    head = head_within(text, tokens)
    if head == text:
        return text
    whole_words = head.rpartition(" ")[0]
    return f"{whole_words if len(whole_words) * 2 > len(head) else head}…"


def url_of(path: str) -> str:
    return re.sub(r"[^\w/.-]", lambda found: quote(found[0]), path)
