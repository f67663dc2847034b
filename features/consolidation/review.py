"""The second opinion: one request asks a model whether the cited facts bear each proposal out."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from string import ascii_lowercase

from pydantic import BaseModel

from ...config.limits import storable
from ...memory.background_model import BackgroundModel, numbered
from ...memory.quoting import as_one_line, stamp
from ...models.structured import read_list
from .changes import MemoryChange, Verdict
from .proposer import Material

_PROMPT = Path(__file__).with_name("review.md").read_text(encoding="utf-8")
_WHY_CHARS = 300


class Opinion(BaseModel):
    """What the model thinks of one proposal. Anything but a plain yes or no is doubt."""

    proposal: int
    verdict: str | bool = "unsure"
    why: str = ""

    @property
    def objection(self) -> str:
        return " ".join(storable(self.why).split())[:_WHY_CHARS] if self._is("no", "false") else ""

    def upon(self, checked: Verdict) -> Verdict:
        """The verdict, given that of code. An opinion can only make it stricter."""
        if checked.outcome == "rejected" or self._is("yes", "true"):
            return checked
        if self._is("no", "false"):
            return Verdict("rejected", "its facts do not bear it out")
        return Verdict("waiting", "its facts leave it in doubt")

    def _is(self, *words: str) -> bool:
        return str(self.verdict).strip(" .").casefold() in words


async def opinions(
    model: BackgroundModel, material: Material, changes: Sequence[MemoryChange]
) -> list[Opinion]:
    """One for each change, in order."""
    asked = [at for at, change in enumerate(changes) if change.names_its_facts]
    given: dict[int, Opinion] = {}
    if asked:
        listing = numbered([_written(changes[at], material, model) for at in asked])
        task = f"Now: {stamp(datetime.now(UTC), model.zone)}\n\n{listing}"
        for each in read_list(await model.instruct(_PROMPT, task), "verdicts", Opinion):
            if each and 0 < each.proposal <= len(asked):
                given[asked[each.proposal - 1]] = each
    return [given.get(at, Opinion(proposal=0)) for at in range(len(changes))]


def _written(change: MemoryChange, material: Material, model: BackgroundModel) -> str:
    letters = dict(zip(change.facts, ascii_lowercase, strict=False))
    facts = {fact.id: fact for fact in material.facts}
    lines = [f"{letters[key]}) {material.quoted(facts[key], model.zone)}" for key in change.facts]
    if change.action == "promote":
        lines.append(f"Heading: {change.heading}")
        for clause in change.clauses:
            lines.append(
                f"Clause, from {', '.join(map(letters.__getitem__, clause.facts))}: {clause.text}"
            )
    elif change.action == "supersede":
        lines.append(f"Evidence: {change.words}")
    return "\n  ".join([f"[{change.action}]", *map(as_one_line, lines)])
