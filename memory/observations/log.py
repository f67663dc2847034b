"""The observation log in the record.

The log is made of parts. Each covers a stretch of a branch, so a fork shares the parts that end
before it branches off. A reflection is a part of a later generation that starts at the beginning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from sqlalchemy import Connection, bindparam, select

from ...models.tokens import count_tokens
from ...record.branches import Branch
from ...record.items import (
    SELECT_ITEMS,
    Item,
    any_untrusted,
    are_unchanged,
    derived_from,
    least_trusted,
    load_item,
)
from ...record.schema import items, log_parts, observations
from ...record.storing import Draft, store
from ..quoting import as_one_line, caveat, stamp
from .entries import Entry

_PARTS = select(
    log_parts.c.id,
    log_parts.c.after,
    items.c.position,
    log_parts.c.through_id,
    log_parts.c.generation,
    log_parts.c.tokens,
).join(items, items.c.id == log_parts.c.through_id)
_STARTING_AFTER = (
    _PARTS.add_columns(items.c.thread_id)
    .where(log_parts.c.after == bindparam("after"), ~items.c.replaced)
    .order_by(log_parts.c.generation.desc(), items.c.position.desc())
)
_DATE_AND_PRIORITY_TOKENS = 10


@dataclass(frozen=True)
class LogPart:
    """The entries that one run of a writer made, for one range of a branch."""

    id: int
    after: int
    through: int
    """It covers the positions past `after`, up to this one."""
    through_id: int
    generation: int
    tokens: int


@dataclass(frozen=True)
class Observation:
    item: Item
    priority: str
    refers_to: str | None
    sources: list[int]

    def render(self, zone: tzinfo) -> str:
        statement, *details = (self.item.text or "").split("\n- ")
        about = f", about {self.refers_to}" if self.refers_to else ""
        said = stamp(self.item.time, zone)
        head = f"[{said}, {self.priority}{about}]{caveat(self.item)} {statement}"
        return "\n  - ".join(as_one_line(line) for line in (head, *details))


def cover(db: Connection, branch: Branch, through: int) -> list[LogPart]:
    """The densest unbroken run of parts from the branch's start, ending at or before `through`."""
    parts: list[LogPart] = []
    while True:
        # The branch is tested here: in SQL, the search would start from its many messages.
        rows = db.execute(_STARTING_AFTER, {"after": parts[-1].through if parts else 0}).all()
        usable = (
            row
            for row in rows
            if row.position <= through and branch.holds(row.thread_id, row.position)
        )
        if not (row := next(usable, None)):
            return parts
        parts.append(LogPart(*tuple(row)[:-1]))


def load_parts(db: Connection, ids: Sequence[int]) -> list[LogPart]:
    query = _PARTS.where(log_parts.c.id.in_(ids)).order_by(log_parts.c.after)
    return [LogPart(*row) for row in db.execute(query)] if ids else []


def read(db: Connection, part_ids: Sequence[int]) -> list[Observation]:
    """The entries of these parts, in the order they were written."""
    query = (
        SELECT_ITEMS.add_columns(observations.c.priority, observations.c.refers_to)
        .join(observations, observations.c.item_id == items.c.id)
        .join(log_parts, log_parts.c.id == observations.c.part_id)
        .where(observations.c.part_id.in_(part_ids), items.c.space.is_not(None))
        .order_by(log_parts.c.after, items.c.id)
    )
    rows = db.execute(query).all()
    sources = derived_from(db, [row.id for row in rows])
    return [
        Observation(Item(*tuple(row)[:-2]), row.priority, row.refers_to, sources[row.id])
        for row in rows
    ]


def size(texts: Sequence[str]) -> int:
    """The tokens that entries with these texts take up in a prompt."""
    return sum(count_tokens(text) + _DATE_AND_PRIORITY_TOKENS for text in texts)


def add_part(
    db: Connection,
    entries: Sequence[Entry],
    cited: Sequence[Item],
    after: int,
    through_id: int,
    generation: int,
    context: Sequence[Item] = (),
) -> bool:
    """Store validated entries, unless what they rest on was withdrawn while they were written.

    `context` is what their writer saw besides `cited`.
    """
    if load_item(db, through_id).replaced or not are_unchanged(db, cited):
        return False
    tokens = size([entry.text for entry in entries])
    part = {"after": after, "through_id": through_id, "generation": generation, "tokens": tokens}
    part_id = db.execute(log_parts.insert().returning(log_parts.c.id), part).scalar_one()
    add_entries(db, part_id, entries, cited, context)
    return True


def add_entries(
    db: Connection,
    part_id: int,
    entries: Sequence[Entry],
    cited: Sequence[Item],
    context: Sequence[Item] = (),
) -> list[int]:
    if not entries:
        return []
    through = load_item(db, load_parts(db, [part_id])[0].through_id)
    # All that the writer saw counts, whichever sources it names.
    tainted = any_untrusted([*cited, *context])
    drafts = []
    for entry in entries:
        sources = [cited[index] for index in entry.cites]
        drafts.append(
            Draft(
                "observation",
                entry.text,
                least_trusted(source.origin for source in sources),
                # The code dates an entry; a model would make times up.
                time=max(source.time for source in sources),
                thread_id=through.thread_id,
                audience=through.audience,
                derived_from=[source.id for source in sources],
                tainted=tainted,
            )
        )
    ids = store(db, drafts)
    rows = [
        {"item_id": key, "priority": entry.priority, "refers_to": entry.refers_to}
        for key, entry in zip(ids, entries, strict=True)
    ]
    db.execute(observations.insert().values(part_id=part_id), rows)
    return ids
