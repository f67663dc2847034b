"""Shows the model the facts and the profile, and reads its proposals."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from ...config.limits import storable
from ...memory.background_model import BackgroundModel, numbered
from ...memory.batches import samples
from ...memory.batches.reader import Batch
from ...memory.facts.extraction import neighbours
from ...memory.memory import Memory
from ...memory.quoting import as_one_line, stamp
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.details import Detail
from ...record.items import PRIVATE, Item, any_untrusted, derived_from, load_items
from . import profile, unconsolidated
from .changes import Action, MemoryChange

MOST_PROPOSALS = 60

_PROMPT = Path(__file__).with_name("consolidate.md").read_text(encoding="utf-8")
_SOURCE_TOKENS = 40
_FALLEN_LINES = 10
_WHOSE = {"owner": "owner", "agent": "inferred", "other": "hearsay", "external": "outside source"}


class Proposed(BaseModel, coerce_numbers_to_str=True):
    """A change as the model words it."""

    action: Action
    facts: list[int] = []
    evidence: str = ""
    heading: str = ""
    text: str = ""
    line: str = ""


@dataclass(frozen=True)
class Material:
    """What the model is shown in one run."""

    facts: list[Item]
    sources: dict[int, str]
    """For each new fact, the start of the text that it came from."""
    lines: list[profile.ProfileLine]
    room: int
    tainted: bool
    """Whether any of it is untrusted."""


SAMPLE = Material(samples.FACTS, {}, [], 100, tainted=False)


def gather(memory: Memory, batch: Batch, tokens: int) -> Material:
    new = batch.texts
    with memory.record.read() as db:
        made_from = {} if batch.alone else derived_from(db, [fact.id for fact in new])
        texts = load_items(db, [min(ids) for ids in made_from.values()])
        cited, lines = unconsolidated.around_the_profile(db), profile.standing(db)
        fallen = [each for each in profile.versions(db) if each.state == "fallen"]
    memory.upkeep.wait()
    said = [(fact.text or "", PRIVATE) for fact in new]
    near = neighbours(memory.record, memory.search, said, tokens // 4)
    tokens //= 4
    cited = [fact for fact in cited if (tokens := tokens - fact.tokens - 15) > 0]
    shown = {
        fact.id: fact
        for fact in (new if batch.alone else (*new, *cited, *near))
        if fact.audience == PRIVATE and not Detail.of(fact.detail).past
    }
    lines_shown = [*lines, *fallen[-_FALLEN_LINES:]]
    tainted = any_untrusted([*shown.values(), *texts.values()])
    return Material(
        sorted(shown.values(), key=lambda fact: (fact.time, fact.id)),
        {k: head_within(texts[min(v)].text or "", _SOURCE_TOKENS) for k, v in made_from.items()},
        lines_shown,
        profile.room(lines, memory.settings.night.profile_tokens),
        tainted or not all(line.is_trusted for line in lines_shown),
    )


async def propose(model: BackgroundModel, material: Material) -> list[MemoryChange]:
    if not material.facts:
        return []
    answer = await model.instruct(_PROMPT, _written(material, model))
    facts = dict(enumerate((fact.id for fact in material.facts), 1))
    lines = {str(number): line.id for number, line in enumerate(material.lines, 1)}
    return [
        MemoryChange(
            each.action,
            [facts[n] for n in each.facts] if facts.keys() >= set(each.facts) else [],
            " ".join(storable(_words(each)).split()),
            lines.get(each.line.upper().removeprefix("L")) if each.action == "promote" else None,
            material.tainted,
        )
        for each in filter(None, read_list(answer, "proposals", Proposed)[:MOST_PROPOSALS])
    ]


def _words(proposed: Proposed) -> str:
    line = f"{proposed.heading.strip()}: {proposed.text}"
    return {"promote": line, "merge": ""}.get(proposed.action, proposed.evidence)


def _written(material: Material, model: BackgroundModel) -> str:
    number_of = {fact.id: number for number, fact in enumerate(material.facts, 1)}
    facts = [
        as_one_line(
            f"[{stamp(fact.time, model.zone)}, {_WHOSE[fact.origin]}] {fact.text}"
            + (f" (source: {source})" if (source := material.sources.get(fact.id)) else "")
        )
        for fact in material.facts
    ]
    lines = [
        f"L{label}{' (fallen)' if line.state == 'fallen' else ''} {as_one_line(str(line))} "
        f"{[number_of[key] for key in line.facts if key in number_of]}"
        for label, line in enumerate(material.lines, 1)
    ]
    return "\n".join(
        [
            f"Now: {stamp(datetime.now(UTC), model.zone)}\n\nFacts:\n{numbered(facts)}\n",
            f"Profile, with room for about {max(material.room, 0)} more tokens:",
            *(lines or ["(empty)"]),
        ]
    )
