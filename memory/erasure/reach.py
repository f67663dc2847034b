"""Finds everything that some texts have reached."""

import json
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from ..index.terms import subject_terms, terms_of
from ..record.database import in_batches
from ..record.items import SELECT_ITEMS, Item, load_items
from ..record.schema import items, personality_versions, sources
from ..withdrawal import with_derived

_QUOTED_RUN = 6
"""This many terms in a row are a quotation, however common each of them is."""


@dataclass
class Reach:
    roots: set[int]
    """What the owner named, and the messages it was drawn from."""
    items: set[int] = field(default_factory=set)
    personality_lines: set[str] = field(default_factory=set)


def matching(db: Connection, needle: str) -> set[int]:
    """The items that hold this text, whatever its case and spacing."""
    wanted = _folded(needle)
    return {item.id for item in _everything(db) if wanted in _folded(_all_text(item))}


def reach_of(db: Connection, named: Collection[int], needle: str | None = None) -> Reach:
    found = load_items(db, named).values()
    others = {item.id for item in found if item.kind != "personality"}
    # A match in a summary says nothing against its sources: those that hold the text match too.
    reach = Reach(others if needle else _with_sources(db, others))
    reach.items = set(with_derived(db, reach.roots | _replies_to(db, reach.roots)))
    secret = _Secret(db, reach)
    reach.items = set(with_derived(db, reach.items | secret.quoted_by))
    reach.personality_lines = {
        line
        for line, item in _personality_lines(db)
        if (needle and _folded(needle) in _folded(line))
        or (item.origin == "agent" and (item.id in reach.roots or secret.is_in(line, item.id)))
        or (not needle and item.id in named)
    }
    return reach


class _Secret:
    """What gives the erased texts away: their phrases, and the words that nobody else used."""

    def __init__(self, db: Connection, reach: Reach) -> None:
        roots = [item for item in load_items(db, reach.roots).values() if item.text]
        # The agent's own wording gives nothing away, unless that is all the owner named.
        roots = [item for item in roots if _is_first_hand(item)] or roots
        self._since = min((item.id for item in roots), default=0)
        self._runs = {run for item in roots for run in _runs(terms_of(item.text or ""))}
        subjects = {item.id: set(subject_terms(item.text or "")) for item in roots}
        self._rare = {term for terms in subjects.values() for term in terms if _can_tell(term)}
        suspects = []
        for item in _everything(db) if roots else ():
            if item.id in reach.items or item.kind == "personality":
                continue
            if not (_is_first_hand(item) or item.id < self._since):
                suspects.append(item)
            elif self._rare:
                self._rare.difference_update(terms_of(item.text or ""))
        self.quoted_by = {item.id for item in suspects if self.is_in(_all_text(item), item.id)}
        # A reply that had the text in its prompt needs less in common with it.
        by_id = {item.id: item for item in suspects}
        for reply_id, source_id in _recalled(db, subjects):
            if reply := by_id.get(reply_id):
                shared = subjects[source_id].intersection(terms_of(_all_text(reply)))
                if len(shared) * 2 > len(subjects[source_id]) or any(map(_has_digit, shared)):
                    self.quoted_by.add(reply_id)

    def is_in(self, text: str, item_id: int) -> bool:
        terms = terms_of(text)
        quoted = not (self._rare.isdisjoint(terms) and self._runs.isdisjoint(_runs(terms)))
        return quoted and item_id > self._since


def _is_first_hand(item: Item) -> bool:
    if item.kind == "message":
        return item.role != "assistant"
    # A fact that the owner typed in has no thread; an extracted one has its source's.
    return item.kind == "document" or (item.kind, item.origin, item.thread_id) == (
        "fact",
        "owner",
        None,
    )


def _can_tell(term: str) -> bool:
    return len(term) > (2 if term.isascii() else 1)


def _has_digit(term: str) -> bool:
    return len(term) > 2 and any(map(str.isdigit, term))


def _runs(terms: list[str]) -> Iterator[int]:
    return (hash(tuple(terms[at : at + _QUOTED_RUN])) for at in range(len(terms) - _QUOTED_RUN + 1))


def _with_sources(db: Connection, ids: set[int]) -> set[int]:
    """A fact is not forgotten while the message that states it is remembered."""
    frontier = ids
    while frontier:
        summaries = select(sources.c.source_id).join(items, items.c.id == sources.c.item_id)
        summaries = summaries.where(sources.c.derived, items.c.kind.in_(["fact", "observation"]))
        frontier = {
            source_id
            for batch in in_batches(list(frontier))
            for source_id in db.scalars(summaries.where(sources.c.item_id.in_(batch)))
        } - ids
        ids = ids | frontier
    return ids


def _replies_to(db: Connection, ids: set[int]) -> set[int]:
    replies = select(items.c.id).where(items.c.role == "assistant")
    return {
        key
        for batch in in_batches(list(ids))
        for key in db.scalars(replies.where(items.c.parent_id.in_(batch)))
    }


def _recalled(db: Connection, ids: Collection[int]) -> Iterator[tuple[int, int]]:
    links = select(sources.c.item_id, sources.c.source_id).where(~sources.c.derived)
    for batch in in_batches(list(ids)):
        yield from (
            (row[0], row[1]) for row in db.execute(links.where(sources.c.source_id.in_(batch)))
        )


def _personality_lines(db: Connection) -> Iterator[tuple[str, Item]]:
    """Each line that a personality has ever held, with the version that brought it in."""
    seen: set[str] = set()
    versions = SELECT_ITEMS.join(personality_versions).order_by(items.c.id)
    for item in (Item(*row) for row in db.execute(versions).all()):
        for line in (item.text or "").splitlines():
            if line.strip(" -") and line not in seen:
                seen.add(line)
                yield line, item


def _everything(db: Connection) -> Iterator[Item]:
    return (Item(*row) for row in db.execute(SELECT_ITEMS.where(items.c.text.is_not(None))))


def _all_text(item: Item) -> str:
    """With the arguments and reasoning of a reply's tool calls, and a passage's file name."""
    detail = item.detail or {}
    named = [item.speaker if item.role == "other" else None, detail.get("file")]
    return "\n".join(
        [item.text or "", *filter(None, named), *_written_in(detail.get("rounds", []))]
    )


def _written_in(rounds: list[dict[str, Any]]) -> Iterator[str]:
    for each in rounds:
        yield from (each[key] for key in ("reasoning", "reasoning_content") if key in each)
        for call in each.get("tool_calls", ()):
            yield from map(str, json.loads(call["function"]["arguments"]).values())


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
