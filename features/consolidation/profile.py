"""A short picture of the owner. A line stands for as long as every fact that it cites holds.

Each version of a line is an item, `Heading: text`, made from its facts and put in by a revision.
What stands is worked out on reading, so no change to a fact can leave a stale line behind.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import regex
from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...memory.facts import history
from ...memory.facts.facts import holds_now
from ...memory.facts.tables import revisions
from ...memory.quoting import as_one_line
from ...models.tokens import count_tokens
from ...record.items import PRIVATE, Item
from ...record.schema import facts, items, sources
from ...record.storing import Draft, store

LINE_CHARS = 300

State = Literal["stands", "fallen", "replaced", "removed", "undone"]

_HEADING = regex.compile(r"(?=.{1,30}$)\p{L}[\p{L}\p{M}-]*(?: [\p{L}\p{M}&-]+){0,2}")
_IN_PROFILE = revisions.c.action.in_(["promote", "drop"])
_VERSIONS = (
    select(revisions, items.c.text, items.c.time, items.c.replaced, items.c.tainted)
    .join(items, items.c.id == revisions.c.fact_id)
    .where(_IN_PROFILE)
    .order_by(revisions.c.id)
)
_CITES = select(sources.c.item_id, sources.c.source_id).where(
    sources.c.item_id.in_(select(revisions.c.fact_id).where(_IN_PROFILE)), sources.c.derived
)


@dataclass(frozen=True)
class ProfileLine:
    """One version of a line of the profile."""

    id: int
    heading: str
    text: str
    facts: list[int]
    time: datetime
    first: int
    """The id of the line's first version."""
    state: State
    is_trusted: bool

    def __str__(self) -> str:
        return f"{self.heading}: {self.text}"


def versions(db: Connection) -> list[ProfileLine]:
    """Every line that the profile has had and that is not erased, oldest first."""
    if not (rows := db.execute(_VERSIONS).all()):
        return []
    cited: dict[int, list[int]] = {}
    fallen: set[int] = set()
    holds = select(facts.c.item_id).where(facts.c.item_id == sources.c.source_id, holds_now())
    for line_id, fact_id, is_held in db.execute(_CITES.add_columns(holds.exists())):
        cited.setdefault(line_id, []).append(fact_id)
        if not is_held:
            fallen.add(line_id)
    dropped = {row.fact_id for row in rows if row.action == "drop" and not row.undone}
    rows = [row for row in rows if row.action == "promote" and row.text is not None]
    latest = {
        row.other_id or row.fact_id: row.fact_id for row in rows if not (row.undone or row.replaced)
    }
    lines = []
    for row in rows:
        key, first = row.fact_id, row.other_id or row.fact_id
        state: State = "stands"
        if row.undone:
            state = "undone"
        elif key in dropped:
            state = "removed"
        elif latest.get(first, key) > key:
            state = "replaced"
        elif key in fallen or row.replaced:
            state = "fallen"
        heading, _, text = row.text.partition(": ")
        head = (key, heading, text, sorted(cited.get(key, [])), row.time)
        lines.append(ProfileLine(*head, first, state, is_trusted=row.tainted is False))
    return lines


def standing(db: Connection) -> list[ProfileLine]:
    """The lines that stand, in the order in which they came, those of a heading together."""
    lines = sorted(
        (each for each in versions(db) if each.state == "stands"), key=lambda each: each.first
    )
    return [line for under in by_heading(lines).values() for line in under]


def by_heading(lines: Iterable[ProfileLine]) -> dict[str, list[ProfileLine]]:
    grouped: dict[str, list[ProfileLine]] = {}
    for line in lines:
        same = (each for each in grouped if each.casefold() == line.heading.casefold())
        grouped.setdefault(next(same, line.heading), []).append(line)
    return grouped


def facts_ever_cited(db: Connection) -> set[int]:
    """The facts that any line has cited. Erased lines count: one goes with any of its facts."""
    return {row.source_id for row in db.execute(_CITES)}


def size(line: ProfileLine | str, fact_count: int) -> int:
    """The most tokens that the line takes in the prompt."""
    return count_tokens(str(line)) + 3 * fact_count + 3


def room(lines: Sequence[ProfileLine], ceiling: int) -> int:
    return ceiling - sum(size(line, len(line.facts)) for line in lines)


def written(lines: Sequence[ProfileLine], ceiling: int) -> str:
    """The lines as Markdown, as many as fit."""
    fitting = [line for line in lines if (ceiling := ceiling - size(line, len(line.facts))) >= 0]
    return "\n".join(
        f"## {heading}\n" + "\n".join(f"- {as_one_line(e.text)} [{cites(e.facts)}]" for e in under)
        for heading, under in by_heading(fitting).items()
    )


def cites(fact_ids: Iterable[int]) -> str:
    return ", ".join(f"#{key}" for key in fact_ids)


def may_cite(fact: Item) -> bool:
    return (fact.origin, fact.audience) == ("owner", PRIVATE)


def worded(heading: str, text: str) -> str:
    """A line as it is stored."""
    heading, text = " ".join(heading.split()), " ".join(text.split())
    if not _HEADING.fullmatch(heading):
        raise InputError("A heading is one to three words, of 30 letters in all.")
    if not 0 < len(text) <= LINE_CHARS:
        raise InputError(f"A line of the profile is 1 to {LINE_CHARS} characters.")
    return f"{heading}: {text}"


def put(
    db: Connection,
    run_id: int,
    line: str,
    fact_ids: Sequence[int],
    old: ProfileLine | None,
    *,
    tainted: bool,
) -> int:
    draft = Draft("profile", line, "agent", derived_from=fact_ids, tainted=tainted)
    (line_id,) = store(db, [draft])
    history.note(db, run_id, "promote", line_id, old.first if old else None)
    return line_id
