"""Finds everything that some texts have reached."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from sqlalchemy import Connection, select

from ..index.terms import folded
from ..record.database import in_batches
from ..record.items import SELECT_ITEMS, Item, load_items, reachable
from ..record.schema import items, personality_versions, sources
from ..withdrawal import with_derived
from .quotes import Secret, all_text, everything


@dataclass(frozen=True)
class Reach:
    roots: set[int]
    """What the owner named, and the messages it was drawn from."""
    items: set[int]
    personality_lines: set[str]


def matching(db: Connection, needle: str) -> set[int]:
    """The items that hold this text, whatever its case, accents and spacing."""
    wanted = comparable(needle)
    return {item.id for item in everything(db) if wanted in comparable(all_text(item))}


def reach_of(
    db: Connection, named: Collection[int], needle: str | None, keep: Collection[int]
) -> Reach:
    """`keep` spares items that only seem to quote the named ones."""
    roots = {item.id for item in load_items(db, named).values() if item.kind != "personality"}
    # A match in a summary says nothing against its sources: those that hold the text match too.
    roots = _with_twins(db, roots if needle else _with_sources(db, roots))
    replies = _replies_to(db, roots)
    erased = set(with_derived(db, {*roots, *replies.values()}))
    secret = Secret(db, roots, erased)
    lines = _lines_holding(db, needle) if needle else set()
    for line, version in _personality_lines(db):
        in_that_turn = any(asked < version.id < answered for asked, answered in replies.items())
        by_agent = version.origin == "agent" and version.id > min(roots, default=version.id)
        if (by_agent and secret.is_in(line, in_view=in_that_turn)) or (
            not needle and version.id in named
        ):
            lines.add(line)
    return Reach(
        roots, set(with_derived(db, erased | secret.quoted_by(db).difference(keep))), lines
    )


def _with_sources(db: Connection, ids: set[int]) -> set[int]:
    """A fact is not forgotten while the message that states it is remembered."""
    summaries = select(sources.c.source_id).join(items, items.c.id == sources.c.item_id)
    summaries = summaries.where(sources.c.derived, items.c.kind.in_(["fact", "observation"]))
    return reachable(db, ids, summaries, sources.c.item_id)


def _with_twins(db: Connection, ids: set[int]) -> set[int]:
    """A file imported under two names is stored twice, and recalled as one."""
    twin = items.alias("twin")
    twins = select(twin.c.id).join(items, items.c.fingerprint == twin.c.fingerprint)
    return ids.union(
        *(db.scalars(twins.where(items.c.id.in_(batch))) for batch in in_batches(list(ids)))
    )


def _replies_to(db: Connection, ids: set[int]) -> dict[int, int]:
    replies = select(items.c.parent_id, items.c.id).where(items.c.role == "assistant")
    return {
        row.parent_id: row.id
        for batch in in_batches(list(ids))
        for row in db.execute(replies.where(items.c.parent_id.in_(batch)))
    }


def _versions(db: Connection) -> list[Item]:
    return [
        Item(*row)
        for row in db.execute(SELECT_ITEMS.join(personality_versions).order_by(items.c.id))
    ]


def _personality_lines(db: Connection) -> Iterator[tuple[str, Item]]:
    """Each line that a personality has ever held, with the version that brought it in."""
    seen: set[str] = set()
    for version in _versions(db):
        for line in (version.text or "").splitlines():
            if line.strip(" -") and line not in seen:
                seen.add(line)
                yield line, version


def _lines_holding(db: Connection, needle: str) -> set[str]:
    wanted, found = comparable(needle), set[str]()
    for version in _versions(db):
        lines = (version.text or "").splitlines()
        found.update(line for line in lines if wanted in comparable(line))
        for pair in pairwise(lines):  # An editor may have wrapped it.
            if found.isdisjoint(pair) and wanted in comparable(" ".join(pair)):
                found.update(pair)
    return found


def comparable(text: str) -> str:
    """Without case, accents and spacing. Long numbers are written with any grouping."""
    return re.sub(r"[ -](?<=\d.)(?=\d)", "", " ".join(folded(text).split()))
