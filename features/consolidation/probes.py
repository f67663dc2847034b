"""Questions put to recall before and after a run, to see that it has lost nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...memory.search.engine import Search
from ...memory.search.scope import Scope
from ...record.items import Item
from ...record.schema import items, sources
from .changes import Change

DEPTH = 5
_QUESTIONS_A_FACT = 2
_BYSTANDERS = 8


@dataclass(frozen=True)
class Probe:
    """A question put to recall before and after a run, and the fact that it must find."""

    question: str
    fact_id: int


def probes_for(db: Connection, changes: Sequence[Change], shown: Sequence[Item]) -> list[Probe]:
    """Each touched fact's own words, the owner's latest questions that recalled it, and others."""
    touched = {key for change in changes for key in change.facts}
    if not touched:
        return []
    bystanders = [fact for fact in shown if fact.id not in touched][:_BYSTANDERS]
    own = [fact for fact in shown if fact.id in touched]
    return [
        *(Probe(fact.text or "", fact.id) for fact in (*own, *bystanders)),
        *(Probe(question, fact.id) for fact in own for question in _questions(db, fact.id)),
    ]


def answered(search: Search, probes: Collection[Probe], heirs: dict[int, int]) -> set[Probe]:
    """The probes whose fact, or one that has taken its place, is among the first hits."""
    found = set()
    for probe in probes:
        hits = search.run(probe.question, datetime.now(UTC), Scope(kind="fact"), 0, DEPTH)
        line = [probe.fact_id]
        while line[-1] in heirs:
            line.append(heirs[line[-1]])
        if any(int(hit.id) in line for hit in hits):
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
