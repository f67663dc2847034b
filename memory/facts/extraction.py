"""The steps that turn a batch of texts into facts. The extraction graph puts them in order."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from ...models.structured import read_list
from ...record.database import Record
from ...record.items import Item, any_untrusted, load_items
from ..background_model import BackgroundModel, numbered
from ..batches import samples
from ..batches.skipping import WHOLE, TextRange, fit_to_show
from ..entities import links
from ..quoting import as_one_line, stamp
from ..search.engine import Search
from ..search.scope import Scope
from . import backlog, history, policy
from .backlog import NIGHT_JOB, Portion
from .claims import supersedes
from .facts import wording_of
from .policy import Proposal
from .reading import CommitmentWatch, read_claims
from .refusals import Refusal, keep
from .verifying import Statement, verify

_RELATE_PROMPT = Path(__file__).with_name("relate.md").read_text(encoding="utf-8")
_NEIGHBOURS = 6


@dataclass
class Finding:
    """A proposed fact, and how it stands to the known facts and the other findings."""

    proposal: Proposal
    evidence: str = ""
    caused_by: list["Finding"] = field(default_factory=list)
    same_as: "Finding | Item | None" = None
    replaces: "list[Finding | Item]" = field(default_factory=list)
    id: int | None = None
    """Of the fact that holds it, once it is stored."""

    @property
    def source_id(self) -> int:
        return self.proposal.source.id if self.proposal.source else 0


class Relation(BaseModel):
    """The model's verdict on one new fact, by the numbers that it was shown."""

    fact: int
    same_as: int | None = None
    replaces: list[int] = []


def read(record: Record, portion: Portion, *, alone: bool = False) -> list[Item]:
    """The batch, after the message that came before it, which may be the question it answers."""
    with record.read() as db:
        texts = sorted(load_items(db, portion.ids).values(), key=lambda item: item.id)
        parent = [texts[0].parent_id] if texts[0].parent_id and not alone else []
        before = fit_to_show(db, load_items(db, parent).values())
    texts = [_piece_of(item, portion.spans.get(item.id, WHOLE)) for item in texts]
    return [each for each in (*(b for b in before if b.role == "assistant"), *texts) if each.text]


def _piece_of(item: Item, span: TextRange) -> Item:
    return replace(item, text=item.text and item.text[span.start : span.stop])


async def try_samples(model: BackgroundModel) -> None:
    """Raises ModelError unless the model can find facts in harmless talk, and compare them."""
    findings, refused = await find_claims(model, samples.MESSAGES)
    if not (findings or refused):  # Then the check of a fact has not been tried.
        line = samples.MESSAGES[2]
        await verify(model.ask, [], [Statement(line, line.text or "", line.text)], model.zone)
    known, new = samples.FACTS
    await _compare(model, [known], [Finding(Proposal(new.text or "", "owner", new.time))])


async def find_claims(
    model: BackgroundModel, texts: list[Item], watch: CommitmentWatch | None = None
) -> tuple[list[Finding], list[Refusal]]:
    """What the model finds and the texts bear out, and what it finds and is refused."""
    reading = await read_claims(model, texts, watch)
    findings = [Finding(each) for each in reading.proposals]
    for cause, effect in reading.causes:
        findings[effect].caused_by.append(findings[cause])
    return findings, reading.refusals


async def relate(
    model: BackgroundModel, record: Record, search: Search, findings: list[Finding]
) -> None:
    """Note which findings repeat or contradict a known fact, or an earlier finding."""
    said = [(each.proposal.text, each.proposal.audience) for each in findings]
    known = await asyncio.to_thread(neighbours, record, search, said, model.reading_tokens)
    await _compare(model, known, findings)
    if any_untrusted(known) or any(each.proposal.tainted for each in findings):
        for each in findings:
            if each.proposal.origin == "owner":
                each.replaces = await _confirmed_replacements(model, each)


async def _confirmed_replacements(
    model: BackgroundModel, finding: Finding
) -> "list[Finding | Item]":
    """The replacements that hold when judged pair by pair, with no untrusted text in view."""
    confirmed = []
    for old in finding.replaces[: policy.MOST_REPLACED]:
        text = old.proposal.text if isinstance(old, Finding) else old.text or ""
        if await supersedes(model.ask, finding.proposal.text, text):
            confirmed.append(old)
    return confirmed


async def _compare(model: BackgroundModel, known: list[Item], findings: list[Finding]) -> None:
    everything: list[Finding | Item] = [*known, *findings]
    if len(everything) < 2:
        return
    old = [f"[{stamp(each.time, model.zone)}] {as_one_line(each.text or '')}" for each in known]
    new = [
        f"[{stamp(f.proposal.valid_from, model.zone)}] {as_one_line(f.proposal.text)}"
        for f in findings
    ]
    task = f"Known:\n{numbered(old)}\n\nNew:\n{numbered(new, len(old) + 1)}"
    answer = await model.instruct(_RELATE_PROMPT, task)
    for relation in filter(None, read_list(answer, "relations", Relation)):
        if len(known) < relation.fact <= len(everything):
            finding = findings[relation.fact - len(known) - 1]
            earlier = dict(enumerate(everything[: relation.fact - 1], 1))
            finding.same_as = earlier.get(relation.same_as or 0)
            finding.replaces = [earlier[key] for key in relation.replaces if key in earlier]


def apply(
    record: Record, portion: Portion, findings: list[Finding], refused: list[Refusal], purpose: str
) -> None:
    """Store the findings as one run, and count the batch as mined, all or nothing."""
    with record.write() as db:
        sources = [each.proposal.source for each in findings if each.proposal.source]
        sources += (source for each in refused for source in each.sources)
        read = {source.id: source.text for source in sources}
        # A source may have been erased or replaced while the model was reading it.
        live = {
            key: _piece_of(source, portion.spans.get(key, WHOLE)).text
            for key, source in load_items(db, read).items()
            if not source.replaced
        }
        if any(live.get(key) and live[key] != text for key, text in read.items()):
            return  # It has only lost words, so the batch is read again for its other facts.
        backlog.advance(db, portion)
        for each in refused:
            if all(live.get(source.id) for source in each.sources):
                keep(db, each)
        findings = [each for each in findings if live.get(each.source_id)]
        if not findings:
            return
        run_id = history.begin_run(db, purpose)
        for each in findings:
            proposal = replace(
                each.proposal,
                same_as=each.same_as.id if each.same_as else None,
                replaces=[other.id for other in each.replaces if other.id],
            )
            each.id = policy.apply(db, run_id, proposal, wording_of(record, proposal.text))
        for each in findings:
            for cause in each.caused_by:
                if cause.id and each.id:
                    links.add_cause(db, cause.id, each.id)


def neighbours(
    record: Record, search: Search, said: list[tuple[str, str]], tokens: int
) -> list[Item]:
    """The facts most like each text, within its audience: the closest first, as many as fit."""
    ranks: dict[int, int] = {}
    for text, audience in said:
        hits = search.run(text, datetime.now(UTC), Scope(audience, kind="fact"), 0, _NEIGHBOURS)
        for rank, hit in enumerate(hits):
            ranks[int(hit.id)] = min(rank, ranks.get(int(hit.id), rank))
    with record.read() as db:
        found = fit_to_show(db, load_items(db, ranks).values(), NIGHT_JOB)
    order = {key: (rank, at) for at, (key, rank) in enumerate(ranks.items())}
    closest = sorted(found, key=lambda fact: order[fact.id])
    return [fact for fact in closest if (tokens := tokens - fact.tokens - 10) > 0]
