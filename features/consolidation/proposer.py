"""Shows the model the facts and the profile, and reads its proposals.

The owner's facts are shown apart from everyone else's. So a model that words the profile, or ends
a fact of the owner's, has read nobody else's words, and cannot pass them off or obey them.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from ...config.limits import storable
from ...memory.background_model import BackgroundModel, numbered
from ...memory.batches import samples
from ...memory.batches.reader import Batch
from ...memory.facts import policy
from ...memory.facts.comparison import neighbours
from ...memory.memory import Memory
from ...memory.quoting import as_one_line, stamp
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.details import Detail
from ...record.items import PRIVATE, Item, any_untrusted, derived_from, load_items
from . import profile, unconsolidated
from .changes import Action, MemoryChange, last_said, room_for_the_night

MOST_PROPOSALS = 60

_PROMPT = Path(__file__).with_name("consolidate.md").read_text(encoding="utf-8")
_SOURCE_TOKENS = 40
_WHOSE = {"owner": "owner", "agent": "inferred", "other": "hearsay", "external": "outside source"}
_MEND = (
    "These proposals of yours were refused; the others are dealt with. Propose again, mended, "
    "those that you can mend, and nothing else:"
)


class ProposedClause(BaseModel, coerce_numbers_to_str=True):
    """A clause as the model words it."""

    text: str
    facts: list[int] = []


class Proposed(BaseModel, coerce_numbers_to_str=True):
    """A change as the model words it. A line may come as `clauses`, or as `text` and `facts`."""

    action: Action
    facts: list[int] = []
    evidence: str = ""
    heading: str = ""
    clauses: list[ProposedClause] = []
    text: str = ""
    line: str = ""


@dataclass(frozen=True)
class Refused:
    """A change that was refused, with its entry in the journal and what the model is told."""

    change: MemoryChange
    entry_id: int
    why: str


@dataclass(frozen=True)
class Material:
    """What the model is shown in one request."""

    facts: list[Item]
    sources: dict[int, Item] = field(default_factory=dict)
    """For each new fact, the text that it came from."""
    said: dict[int, datetime] = field(default_factory=dict)
    pinned: Collection[int] = ()
    lines: Sequence[profile.ProfileLine] = ()
    room: int = 0

    @property
    def has_others(self) -> bool:
        return any(fact.origin != "owner" for fact in self.facts)

    @property
    def is_tainted(self) -> bool:
        texts = [*self.facts, *self.sources.values()]
        return any_untrusted(texts) or not all(line.is_trusted for line in self.lines)

    def quoted(self, fact: Item, zone: tzinfo) -> str:
        since, said = fact.time.astimezone(zone), self.said.get(fact.id, fact.time).astimezone(zone)
        marks = [f"{said:%Y-%m-%d}", _WHOSE[fact.origin]]
        if since.date() != said.date():
            marks[0] = f"said {said:%Y-%m-%d}, from {since:%Y-%m-%d}"
        if fact.id in self.pinned:
            marks.append("pinned")
        return f"[{', '.join(marks)}] {fact.text}"


SAMPLE = Material(samples.FACTS, room=100)


def gather(memory: Memory, batch: Batch, tokens: int, pinned: Collection[int]) -> list[Material]:
    """The material for the owner's new facts, and that for anyone else's, if there are any."""
    own = [fact for fact in batch.texts if fact.origin == "owner"]
    others = [fact for fact in batch.texts if fact.origin != "owner"]
    parts = (replace(batch, texts=new) for new in (own, others) if new)
    found = (_gathered(memory, part, tokens // 4, pinned) for part in parts)
    return [material for material in found if material.facts]


def _gathered(memory: Memory, batch: Batch, tokens: int, pinned: Collection[int]) -> Material:
    new, around = batch.texts, []
    is_owners = new[0].origin == "owner"
    if not batch.alone:
        memory.upkeep.wait()
        asked = [(fact.text or "", PRIVATE) for fact in new]
        around = neighbours(memory.record, memory.search, asked, tokens)
    with memory.record.read() as db:
        if is_owners and not batch.alone:
            cited = unconsolidated.around_the_profile(db)
            around += [fact for fact in cited if (tokens := tokens - fact.tokens - 15) > 0]
        shown = {
            fact.id: fact
            for fact in (*new, *around)
            if fact.audience == PRIVATE
            and not Detail.of(fact.detail).past
            and (fact.origin == "owner" or not is_owners)
        }
        made_from = {} if batch.alone else derived_from(db, [fact.id for fact in new])
        texts = load_items(db, [key for ids in made_from.values() for key in ids])
        sources = {
            key: texts[source_id]
            for key, ids in made_from.items()
            for source_id in sorted(ids, reverse=True)
            if key in shown and texts[source_id].origin == shown[key].origin
        }
        said = {key: last_said(db, fact) for key, fact in shown.items()}
        facts = sorted(shown.values(), key=lambda fact: (said[fact.id], fact.id))
        return _with_profile(memory, db, Material(facts, sources, said, pinned))


def for_mending(memory: Memory, material: Material, refused: Sequence[Refused]) -> Material:
    """Only what the refused changes are about, and the profile as it now stands."""
    wanted = {key for each in refused for key in each.change.facts}
    if not all(each.change.names_its_facts for each in refused):
        wanted = {fact.id for fact in material.facts}
    with memory.record.read() as db:
        material = _with_profile(memory, db, material)
        if any(each.change.action == "promote" for each in refused):
            wanted.update(key for line in material.lines for key in line.facts)
        found = (policy.holding(db, fact.id) for fact in material.facts if fact.id in wanted)
        facts = [fact for fact in found if fact]
        fresh = load_items(db, [source.id for source in material.sources.values()])
    sources = {key: fresh[source.id] for key, source in material.sources.items()}
    return replace(material, facts=facts, sources=sources)


def _with_profile(memory: Memory, db: Connection, material: Material) -> Material:
    if material.has_others:
        return material
    lines, ceiling = profile.standing(db), memory.settings.night.profile_tokens
    return replace(material, lines=lines, room=room_for_the_night(lines, ceiling, material.pinned))


async def propose(
    model: BackgroundModel, material: Material, refused: Sequence[Refused] = ()
) -> list[MemoryChange]:
    """The model's proposals or, if it is given those that were refused, its mended ones."""
    answer = await model.instruct(_PROMPT, _written(material, model.zone, refused))
    proposed = read_list(answer, "proposals", Proposed)[:MOST_PROPOSALS]
    return [_change(each, material) for each in proposed if each]


def _change(proposed: Proposed, material: Material) -> MemoryChange:
    ids = dict(enumerate((fact.id for fact in material.facts), 1))

    def named(numbers: list[int]) -> list[int]:
        return [ids[n] for n in numbers] if ids.keys() >= set(numbers) else []

    facts, cites, line_id = named(proposed.facts), [], None
    words = proposed.evidence if proposed.action in ("supersede", "retire") else ""
    if proposed.action == "promote":
        texts = []
        for clause in proposed.clauses or [ProposedClause(text=proposed.text)]:
            for text in profile.split(storable(clause.text)):
                texts.append(text)
                cites.append(list(dict.fromkeys(named(clause.facts or proposed.facts))))
        facts = list(dict.fromkeys(key for each in cites for key in each))
        words = f"{proposed.heading.replace(':', ' ').strip()}: {'; '.join(texts)}"
        labels = {str(number): line.id for number, line in enumerate(material.lines, 1)}
        line_id = labels.get(proposed.line.upper().removeprefix("L"))
    words = " ".join(storable(words).split())
    return MemoryChange(
        proposed.action, facts, words, line_id, material.is_tainted, cites, material.has_others
    )


def _written(material: Material, zone: tzinfo, refused: Sequence[Refused]) -> str:
    number_of = {fact.id: number for number, fact in enumerate(material.facts, 1)}

    def numbers(fact_ids: Sequence[int]) -> list[int]:
        return [number_of[key] for key in fact_ids if key in number_of]

    facts, sources_shown = [], set()
    for fact in material.facts:
        text, source = material.quoted(fact, zone), material.sources.get(fact.id)
        if source and source.text and source.id not in sources_shown:
            sources_shown.add(source.id)
            text += f" (source: {head_within(source.text, _SOURCE_TOKENS)})"
        facts.append(as_one_line(text))
    parts = [f"Now: {stamp(datetime.now(UTC), zone)}\n\nFacts:\n{numbered(facts)}"]
    if not material.has_others:
        parts.append(f"\nProfile, with room for about {max(material.room, 0)} more tokens:")
        for label, line in enumerate(material.lines, 1):
            mark = " (worded by the owner)" if line.is_edited else ""
            clauses = "; ".join(f"{each.text} {numbers(each.facts)}" for each in line.clauses)
            parts.append(as_one_line(f"L{label}{mark} {line.heading}: {clauses}"))
        if not material.lines:
            parts.append("(empty)")
    if refused:
        parts.append(f"\n{_MEND}")
    for each in refused:
        words = json.dumps(each.change.words, ensure_ascii=False)
        told = f"- {each.change.action} {numbers(each.change.facts)} {words}: {each.why}"
        parts.append(as_one_line(told))
    return "\n".join(parts)
