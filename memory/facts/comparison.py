"""Compares new facts with known ones: which repeat, which replace, and which conflict."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from itertools import chain, zip_longest
from pathlib import Path

from pydantic import BaseModel, field_validator
from sqlalchemy import Connection

from ...models.structured import read_list
from ...record.database import Record
from ...record.details import FactDetail
from ...record.items import Item, any_untrusted, load_items
from ..background_model import Ask, BackgroundModel, numbered, task_request
from ..batches import samples
from ..batches.skipping import fit_to_show
from ..entities import links
from ..entities.scanning import find_names
from ..quoting import as_one_line, stamp
from ..search.engine import Search
from ..search.scope import Scope
from ..updates import updates_of
from . import policy
from .backlog import NIGHT_JOB
from .facts import wording_of
from .policy import Proposal

LEASE = "compare facts"
"""Held from the search for known facts until the new ones are stored, so that batches which are
mined side by side meet each other."""

_RELATE_PROMPT = Path(__file__).with_name("relate.md").read_text(encoding="utf-8")
_SUPERSEDE_PROMPT = Path(__file__).with_name("supersede.md").read_text(encoding="utf-8")
_NEIGHBOURS = 7
_LINE_TOKENS = 15


@dataclass(eq=False)
class Finding:
    """A proposed fact, and how it stands to the known facts and the other findings."""

    proposal: Proposal
    caused_by: list["Finding"] = field(default_factory=list)
    same_as: "Finding | Item | None" = None
    replaces: "list[Finding | Item]" = field(default_factory=list)
    conflicts: "list[Finding | Item]" = field(default_factory=list)
    id: int | None = None
    """Of the fact that holds it, once it is stored."""

    @property
    def source_id(self) -> int:
        return self.proposal.source.id if self.proposal.source else 0

    @property
    def text(self) -> str:
        return self.proposal.text


class Relation(BaseModel):
    """The model's verdict on one new fact, by the numbers that it was shown."""

    fact: int
    same_as: list[int] = []
    replaces: list[int] = []
    conflicts: list[int] = []

    @field_validator("same_as", "replaces", "conflicts", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if value is None:
            return []
        return value if isinstance(value, list) else [value]


class _Verdict(BaseModel):
    """The model's verdict on one pair of facts."""

    replaces: bool


async def try_sample(model: BackgroundModel) -> None:
    """Raises ModelError unless the model can compare two harmless facts."""
    known, new = samples.FACTS
    finding = Finding(Proposal(new.text or "", "owner", new.time))
    await _compare(model, [known], [known.time], [finding])


async def relate(
    model: BackgroundModel, record: Record, search: Search, findings: list[Finding]
) -> None:
    """Note which findings repeat or contradict a known fact, or another finding."""

    def look_up() -> tuple[list[Item], list[datetime]]:
        proposals = [each.proposal for each in findings]
        said = [(each.text, each.audience) for each in proposals]
        topics = [each.topic for each in proposals]
        known = neighbours(record, search, said, model.reading_tokens, topics)
        with record.read() as db:
            return known, [policy.said(db, fact)[-1] for fact in known]

    known, times = await asyncio.to_thread(look_up)
    await _compare(model, known, times, findings)
    if any_untrusted(known) or any(each.proposal.tainted for each in findings):
        for each in findings:
            if each.proposal.origin == "owner":
                each.replaces = await _confirmed(model, each, each.replaces)
                each.conflicts = await _confirmed(model, each, each.conflicts)


async def supersedes(ask: Ask, new: str, old: str) -> bool:
    """Whether the two cannot both hold, judged with nothing else in view."""
    task = f"Old: {as_one_line(old)}\nNew: {as_one_line(new)}"
    verdicts = read_list(await ask(task_request(_SUPERSEDE_PROMPT, task)), "verdicts", _Verdict)
    return any(each and each.replaces for each in verdicts)


async def _confirmed(
    model: BackgroundModel, finding: Finding, others: list[Finding | Item]
) -> list[Finding | Item]:
    """The contradictions that hold when judged pair by pair, with no untrusted text in view."""
    return [
        other
        for other in others[: policy.MOST_REPLACED]
        if await supersedes(model.ask, finding.text, other.text or "")
    ]


async def _compare(
    model: BackgroundModel, known: list[Item], said: list[datetime], findings: list[Finding]
) -> None:
    everything = dict[int, Finding | Item](enumerate([*known, *findings], 1))
    if len(everything) < 2:
        return
    old = [
        _line(fact.text or "", time, fact.time, FactDetail.of(fact.detail).about, model.zone)
        for fact, time in zip(known, said, strict=True)
    ]
    new = [
        _line(each.text, each.said.time, each.valid_from, each.date, model.zone)
        for each in (finding.proposal for finding in findings)
    ]
    task = f"Known:\n{numbered(old)}\n\nNew:\n{numbered(new, len(old) + 1)}"
    answer = await model.instruct(_RELATE_PROMPT, task)
    for relation in filter(None, read_list(answer, "relations", Relation)):
        for finding, other in _pairs(everything, relation.fact, relation.same_as):
            finding.same_as = finding.same_as or other
        for finding, other in _pairs(everything, relation.fact, relation.replaces):
            finding.replaces.append(other)
        for finding, other in _pairs(everything, relation.fact, relation.conflicts):
            finding.conflicts.append(other)


def _pairs(
    everything: dict[int, Finding | Item], number: int, others: list[int]
) -> list[tuple[Finding, Finding | Item]]:
    """Each pair with the one that is stored last in front, whichever way the model put it."""
    ends = (sorted((number, other)) for other in others if other != number)
    return [
        (finding, everything[low])
        for low, high in ends
        if low in everything and isinstance(finding := everything.get(high), Finding)
    ]


def _line(text: str, said: datetime, since: datetime, about: str | None, zone: tzinfo) -> str:
    times = [stamp(said, zone)]
    if since.astimezone(zone).date() != said.astimezone(zone).date():
        times.append(f"from {since.astimezone(zone):%Y-%m-%d}")
    if about:
        times.append(f"about {about}")
    return f"[{', '.join(times)}] {as_one_line(text)}"


def store(db: Connection, record: Record, run_id: int, findings: list[Finding]) -> None:
    """Store the findings in order, each in its place among the facts."""
    for each in findings:
        proposal = replace(
            each.proposal,
            same_as=each.same_as.id if each.same_as else None,
            replaces=[other.id for other in each.replaces if other.id],
            conflicts=[other.id for other in each.conflicts if other.id],
        )
        each.id = policy.apply(db, run_id, proposal, wording_of(record, proposal.text))
    for each in findings:
        for cause in each.caused_by:
            if cause.id and each.id:
                links.add_cause(db, cause.id, each.id)


def neighbours(
    record: Record,
    search: Search,
    said: list[tuple[str, str]],
    tokens: int,
    topics: Sequence[str] = (),
) -> list[Item]:
    """The facts that each text may repeat or contradict, within its audience.

    The closest come first, as many as fit. An ended one brings what holds in its place.
    """
    ranks: dict[int, int] = {}
    for at, (text, audience) in enumerate(said):
        for rank, key in enumerate(_closest(search, text, topics[at] if topics else "", audience)):
            ranks[key] = min(rank, ranks.get(key, rank))
    audiences = {audience for _, audience in said}
    with record.read() as db:
        for key, updates in updates_of(db, load_items(db, ranks).values()).items():
            for other in (each.other for each in updates if each.other):
                if other.audience in audiences:
                    ranks.setdefault(other.id, ranks[key])
        found = fit_to_show(db, load_items(db, ranks).values(), NIGHT_JOB)
    order = {key: (rank, at) for at, (key, rank) in enumerate(ranks.items())}
    closest = sorted(found, key=lambda fact: order[fact.id])
    return [fact for fact in closest if (tokens := tokens - fact.tokens - _LINE_TOKENS) > 0]


def _closest(search: Search, text: str, topic: str, audience: str) -> list[int]:
    """The ids of the facts nearest to the text, and to the matter that it settles.

    What a fact contradicts differs from it in just its names and numbers, so that search is made
    without them: all that is known of Oslo must not crowd out a home in Bergen.
    """
    matter = text
    for each in find_names(text):
        if each.sure and not text.startswith(each.name):  # A name in front says whose fact it is.
            matter = matter.replace(each.name, "")
    matter = "".join(each for each in matter if not each.isdigit())
    asked = [("semantic", topic), ("semantic", text), ("semantic", matter), ("keyword", text)]
    scope, now = Scope(audience, kind="fact"), datetime.now(UTC)
    rankings = [
        search.search_arm(arm, search.plan(words, now, scope, _NEIGHBOURS))
        for arm, words in dict.fromkeys(asked)
        if words and arm in search.arms
    ]
    mixed = filter(None, chain.from_iterable(zip_longest(*rankings)))
    return list(dict.fromkeys(mixed))[:_NEIGHBOURS]
