"""A short picture of the owner: lines made of clauses, each of which cites its facts.

Each version of a line is an item, `Heading: clause; clause`, put in by a revision. What stands is
worked out on reading, so a changed fact changes its own clause at once, and no other.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, Self

import regex
from sqlalchemy import Connection, Row, select

from ...config.errors import InputError
from ...memory.facts import history
from ...memory.facts.facts import holds_now
from ...memory.quoting import as_one_line
from ...memory.secrets import holds_secret
from ...models.tokens import count_tokens
from ...record.database import select_in
from ...record.details import Detail
from ...record.items import PRIVATE, Item, load_items
from ...record.schema import facts, items, revisions, sources
from ...record.storing import Draft, store

LINE_CHARS = 300

State = Literal["stands", "changed", "fallen", "replaced", "removed", "undone"]

_HEADING = regex.compile(r"(?=.{1,30}$)\p{L}[\p{L}\p{M}-]*(?: [\p{L}\p{M}&-]+){0,2}")
_SEMICOLON = regex.compile("[;；]")
_IN_PROFILE = revisions.c.action.in_(["promote", "drop"])
_VERSIONS = (
    select(revisions, items.c.text, items.c.time, items.c.replaced, items.c.tainted, items.c.detail)
    .join(items, items.c.id == revisions.c.fact_id)
    .where(_IN_PROFILE)
    .order_by(revisions.c.id)
)
_CITES = (
    select(sources.c.item_id, sources.c.source_id, items.c.text.is_(None).label("is_erased"))
    .join(items, items.c.id == sources.c.source_id)
    .where(sources.c.item_id.in_(select(revisions.c.fact_id).where(_IN_PROFILE)), sources.c.derived)
    .order_by(sources.c.source_id)
)


@dataclass(frozen=True, kw_only=True)
class LineDetail(Detail):
    """Of a line of the profile, or a proposal for one."""

    cites: Sequence[Sequence[int]] = ()
    """The facts of each clause. Where this is missing, each clause cites all of the line's."""
    edited: bool = False
    """Whether the owner has worded it."""


@dataclass(frozen=True)
class Clause:
    """One statement in a line."""

    text: str
    facts: list[int]
    is_stand_in: bool = False
    """Whether it is a fact's own words, in place of a clause whose facts have changed."""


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
    is_edited: bool
    clauses: list[Clause]
    is_withdrawn: bool = field(repr=False)
    """Whether it was erased or set aside along with one of its facts."""

    def __str__(self) -> str:
        return f"{self.heading}: {self.text}"

    def made_of(self, clauses: list[Clause]) -> Self:
        cited = sorted({key for clause in clauses for key in clause.facts})
        text = "; ".join(clause.text for clause in clauses)
        return replace(self, text=text, facts=cited, clauses=clauses)


def versions(db: Connection) -> list[ProfileLine]:
    """Every line that the profile has had and that is not erased, as written, oldest first."""
    stored = _stored(db)
    now: dict[int, State] = {line.id: line.state for line in _standing(db, stored)}
    latest = {line.first: line.id for line in stored if line.state != "undone"}
    lines = []
    for line in stored:
        state = line.state
        if state == "stands":
            state = now.get(line.id, "fallen") if latest[line.first] == line.id else "replaced"
        if line.text:
            lines.append(replace(line, state=state))
    return lines


def standing(db: Connection) -> list[ProfileLine]:
    """The lines as they read now, in the order in which they came, those of a heading together."""
    lines = sorted(_standing(db, _stored(db)), key=lambda each: each.first)
    return [line for under in by_heading(lines).values() for line in under]


def _stored(db: Connection) -> list[ProfileLine]:
    """Every version. One that is neither undone nor removed is given as standing."""
    if not (rows := db.execute(_VERSIONS).all()):
        return []
    cited: dict[int, list[Row]] = {}
    for link in db.execute(_CITES):
        cited.setdefault(link.item_id, []).append(link)
    dropped = {row.fact_id for row in rows if row.action == "drop" and not row.undone}
    lines = []
    for row in (row for row in rows if row.action == "promote"):
        key, detail = row.fact_id, LineDetail.of(row.detail)
        state: State = "undone" if row.undone else "removed" if key in dropped else "stands"
        heading, _, text = (row.text or "About").partition(": ")
        fact_ids = [link.source_id for link in cited.get(key, ())]
        clauses = clauses_of(text, fact_ids, detail.cites)
        if row.text is None and any(link.is_erased for link in cited.get(key, ())):
            clauses = [Clause("", fact_ids)]  # It went with one fact. The others stay.
        lines.append(
            ProfileLine(
                *(key, heading, text, fact_ids, row.time, row.other_id or key, state),
                is_trusted=row.tainted is False,
                is_edited=detail.edited,
                clauses=clauses,
                is_withdrawn=row.replaced or row.text is None,
            )
        )
    return lines


def _latest(stored: Sequence[ProfileLine]) -> list[ProfileLine]:
    """Each line's last version. One that was withdrawn gets back the clauses that it displaced."""
    latest: dict[int, ProfileLine] = {}
    for line in stored:
        before = latest.get(line.first)
        if line.state == "removed":
            latest.pop(line.first, None)
        elif line.state == "stands" and line.is_withdrawn and before:
            own = [each for each in line.clauses if not set(each.facts) <= set(before.facts)]
            is_trusted = line.is_trusted and before.is_trusted
            both = replace(line, heading=before.heading, is_trusted=is_trusted)
            latest[line.first] = both.made_of([*before.clauses, *own])
        elif line.state == "stands":
            latest[line.first] = line
    return list(latest.values())


def _standing(db: Connection, stored: Sequence[ProfileLine]) -> list[ProfileLine]:
    lines = _latest(stored)
    current = current_facts(db, {key for line in lines for key in line.facts})

    def is_intact(clause: Clause) -> bool:
        return bool(clause.text) and all(current.get(key) == key for key in clause.facts)

    told = {key for line in lines for e in line.clauses if is_intact(e) for key in e.facts}
    untold = load_items(db, set(current.values()) - told)
    found = []
    for line in lines:
        clauses, is_trusted = [], line.is_trusted
        for clause in line.clauses:
            if is_intact(clause):
                clauses.append(clause)
                continue
            for key in clause.facts:
                if (fact := untold.pop(current.get(key, 0), None)) and may_cite(fact):
                    clauses.append(Clause(as_clause(fact.text or ""), [fact.id], is_stand_in=True))
                    is_trusted = is_trusted and fact.is_trusted
        if clauses := [each for each in clauses if not holds_secret(each.text)]:
            state = "stands" if clauses == line.clauses else "changed"
            found.append(replace(line.made_of(clauses), state=state, is_trusted=is_trusted))
    return found


def current_facts(db: Connection, fact_ids: Collection[int]) -> dict[int, int]:
    """For each fact, itself if it holds, or else the one that holds in its place, if any does."""
    query = select(facts.c.item_id, facts.c.closed_by, holds_now().label("holds"))
    rows: dict[int, Row] = {}
    wanted = set(fact_ids)
    while wanted:
        read = {row.item_id: row for row in select_in(db, query, facts.c.item_id, wanted)}
        rows |= read
        wanted = {e.closed_by for e in read.values() if e.closed_by and not e.holds} - rows.keys()
    current = {}
    for key in fact_ids:
        row, passed = rows.get(key), set()
        while row and not row.holds and row.item_id not in passed:
            passed.add(row.item_id)
            row = rows.get(row.closed_by)
        if row and row.holds:
            current[key] = row.item_id
    return current


def without(lines: Iterable[ProfileLine], pinned: Collection[int]) -> list[ProfileLine]:
    """The lines, less the clauses whose facts are in every prompt anyway."""
    left = (
        line.made_of([each for each in line.clauses if any(k not in pinned for k in each.facts)])
        for line in lines
    )
    return [line for line in left if line.clauses]


def by_heading(lines: Iterable[ProfileLine]) -> dict[str, list[ProfileLine]]:
    grouped: dict[str, list[ProfileLine]] = {}
    for line in lines:
        same = (each for each in grouped if each.casefold() == line.heading.casefold())
        grouped.setdefault(next(same, line.heading), []).append(line)
    return grouped


def facts_ever_cited(db: Connection) -> set[int]:
    """The facts that any line has cited, and those that have taken their places."""
    cited = {row.source_id for row in db.execute(_CITES)}
    return cited.union(current_facts(db, cited).values())


def size(line: ProfileLine | str, fact_count: int) -> int:
    """The most tokens that the line takes in the prompt."""
    return count_tokens(str(line)) + 3 * fact_count + 3


def room(lines: Sequence[ProfileLine], ceiling: int) -> int:
    return ceiling - sum(size(line, len(line.facts)) for line in lines)


def written(lines: Sequence[ProfileLine], ceiling: int) -> str:
    """The lines as Markdown, as many as fit. One that has grown by a change is not left out."""
    fitting = set()
    for line in sorted(lines, key=lambda line: line.state != "changed"):
        if (needed := size(line, len(line.facts))) <= ceiling:
            fitting.add(line.id)
            ceiling -= needed
    return "\n".join(
        f"## {heading}\n" + "\n".join(f"- {as_one_line(e.text)} [{cites(e.facts)}]" for e in under)
        for heading, under in by_heading(line for line in lines if line.id in fitting).items()
    )


def cites(fact_ids: Iterable[int]) -> str:
    return ", ".join(f"#{key}" for key in fact_ids)


def may_cite(fact: Item) -> bool:
    return (fact.origin, fact.audience) == ("owner", PRIVATE)


def split(text: str) -> list[str]:
    """The texts of a line's clauses."""
    return [words for each in _SEMICOLON.split(text) if (words := " ".join(each.split()))]


def as_clause(text: str) -> str:
    return ", ".join(split(text)).rstrip(".。")


def clauses_of(text: str, fact_ids: Sequence[int], cited: Sequence[Sequence[int]]) -> list[Clause]:
    texts = split(text)
    if len(cited) != len(texts):
        cited = [fact_ids] * len(texts)
    return [Clause(each, list(ids)) for each, ids in zip(texts, cited, strict=True)]


def worded(heading: str, text: str) -> str:
    """A line as it is stored."""
    heading, text = " ".join(heading.split()), "; ".join(split(text))
    if not _HEADING.fullmatch(heading):
        raise InputError("A heading is one to three words, of 30 letters in all.")
    if not 0 < len(text) <= LINE_CHARS:
        raise InputError(f"A line of the profile is 1 to {LINE_CHARS} characters.")
    if holds_secret(text):
        raise InputError("The profile is in every prompt, so it holds no code or password.")
    return f"{heading}: {text}"


def put(
    db: Connection,
    run_id: int,
    heading: str,
    clauses: Sequence[Clause],
    old: ProfileLine | None,
    *,
    tainted: bool,
    edited: bool = False,
) -> int:
    draft = Draft(
        "profile",
        worded(heading, "; ".join(each.text for each in clauses)),
        "agent",
        detail=LineDetail(cites=[each.facts for each in clauses], edited=edited),
        derived_from=[key for each in clauses for key in each.facts],
        tainted=tainted,
    )
    (line_id,) = store(db, [draft])
    history.note(db, run_id, "promote", line_id, old.first if old else None)
    return line_id
