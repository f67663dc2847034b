"""Tells a sender's own words from the history that they quote or forward."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import quotequail

_MARKS = re.compile(r"^(?:\s*>)+ ?")
_RULE = re.compile(r"-{2,}.*-{2,}|_{20,}")
_FIELD = re.compile(r"\*?[^\W\d][\w -]{0,20}[:：]\*? ?\S")
_CLOCK = re.compile(r"\d[:.]\d\d")
_DATED = re.compile(r"\d{4}|\d:\d\d|@")
# What one mail program adds to a text when it quotes it, and another does not.
_INCIDENTAL = re.compile(r"[<(](?:https?|mailto|tel):[^>)\s]*|\[(?:image|cid):[^\]]*\]|[\W_]+")
_HEADER_LINES = 10


@dataclass(frozen=True)
class QuotedPart:
    """A paragraph of history."""

    text: str
    introduces: bool = False
    """Whether it only says who wrote what follows, and when."""


def split_history(body: str) -> tuple[str, list[QuotedPart]]:
    """The sender's own words, those between quotations included, and the history."""
    lines = [line.rstrip() for line in body.split("\n")]
    bare = [_MARKS.sub("", line) if ">" in line else line for line in lines]
    own: list[str] = []
    history: list[tuple[str, bool]] = []
    at, is_below = 0, False
    while at < len(lines):
        is_marked = bare[at] != lines[at]
        if count := _introduction(lines, bare, at):
            history += [(line, True) for line in bare[at : at + count]]
            # Without marks there is no telling where the history ends.
            is_below = is_below or not (is_marked or _is_marked_next(lines, at + count))
        elif is_below or is_marked:
            history.append((bare[at], False))
            own.append("")
        else:
            history.append(("", False))
            own.append(lines[at])
        at += count or 1
    runs = groupby(history, lambda each: each[1] if each[0].strip() else None)
    parts = [QuotedPart("\n".join(x for x, _ in run), key) for key, run in runs if key is not None]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(own)).strip(), parts


def comparable(text: str) -> str:
    """The text without what differs between a mail and a quotation of it."""
    return _INCIDENTAL.sub("", text).casefold()


def unknown_history(parts: Sequence[QuotedPart], known: str) -> str:
    """The paragraphs that say something which `known`, a `comparable` text, does not."""
    kept: list[str] = []
    heading: list[str] = []
    for before, part in zip([None, *parts], parts, strict=False):
        if part.introduces:
            heading = [*heading, part.text] if before and before.introduces else [part.text]
        elif any(comparable(line) not in known for line in part.text.split("\n")):
            kept += [*heading, part.text]
            heading = []
    # What introduces nothing was perhaps no introduction.
    if parts and parts[-1].introduces and comparable("".join(heading)) not in known:
        kept += heading
    return "\n\n".join(kept)


def _introduction(lines: list[str], bare: list[str], at: int) -> int:
    """How many lines from here say whose words follow: "On Monday, Vera wrote:", or headers."""
    line = bare[at].strip()
    if not line:
        return 0
    if _RULE.fullmatch(line):
        after = at + 1 if "".join(bare[at + 1 : at + 2]).strip() else at + 2
        if count := _headers(bare, after):
            return after + count - at
        return 1 if "_" not in line and _is_known_introduction(line) else 0
    if count := _headers(bare, at):
        return count
    if line.endswith((":", "：")):
        is_likely = _DATED.search(line) and _is_marked_next(lines, at + 1)
        return 1 if is_likely or _is_known_introduction(line) else 0
    following = "".join(bare[at + 1 : at + 2]).strip()
    is_wrapped = following.endswith(":") and _DATED.search(line) and not line.endswith(".")
    if is_wrapped and not _is_known_introduction(following):
        return 2 if _is_known_introduction(f"{line} {following}") else 0
    return 0


def _is_known_introduction(line: str) -> bool:
    return len(line) < 300 and len(quotequail.quote(line)) > 1


def _is_marked_next(lines: list[str], at: int) -> bool:
    return next(filter(None, lines[at : at + 3]), "").lstrip().startswith(">")


def _headers(lines: list[str], at: int) -> int:
    """How many lines from here are the headers of another mail, in any language."""
    block: list[str] = []
    for line in lines[at : at + _HEADER_LINES]:
        if not _FIELD.match(line.strip()):
            break
        block.append(line.strip())
    if len(block) < 3:
        return 0
    if len(block) > 3 and "@" in block[0] and any(map(_CLOCK.search, block[1:])):
        return len(block)
    found = quotequail.unwrap("\n".join(block)) or {}
    return len(block) if {"from", "subject"} <= found.keys() else 0
