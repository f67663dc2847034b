"""Checks that recall still finds what a merged fact said.

Only a merge is probed. A fact that is superseded or retired is meant to fall behind in recall.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...memory.search.engine import Search
from ...memory.search.scope import Scope
from ...record.items import Item
from ...record.schema import items, sources

_HITS = 5
_QUESTIONS_A_FACT = 2


@dataclass(frozen=True)
class Probe:
    """A question put to recall before and after a merge, and the fact that it must find."""

    question: str
    fact_id: int


def probes_for(db: Connection, facts: Collection[Item]) -> set[Probe]:
    """Each fact's own words, and the owner's latest questions that recalled it."""
    return {
        Probe(question, fact.id)
        for fact in facts
        for question in (fact.text or "", *_questions(db, fact.id))
    }


def answered(search: Search, probes: Collection[Probe], heirs: Mapping[int, int]) -> set[Probe]:
    """The probes whose fact, or the one that has taken its place, is among the first hits."""
    found = set()
    for probe in probes:
        hits = search.run(probe.question, datetime.now(UTC), Scope(kind="fact"), 0, _HITS)
        if any(int(hit.id) in (probe.fact_id, heirs.get(probe.fact_id)) for hit in hits):
            found.add(probe)
    return found


def _questions(db: Connection, fact_id: int) -> Sequence[str]:
    reply = items.alias("reply")
    asked = (
        select(items.c.text)
        .join(reply, reply.c.parent_id == items.c.id)
        .join(sources, sources.c.item_id == reply.c.id)
        .where(sources.c.source_id == fact_id, ~sources.c.derived)
        .where(items.c.origin == "owner", items.c.text.is_not(None))
    )
    return db.scalars(asked.order_by(items.c.id.desc()).limit(_QUESTIONS_A_FACT)).all()
