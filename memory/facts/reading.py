"""The one pass in which a model reads new texts for facts, and the checks on what it claims."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path
from typing import Protocol

from pydantic import RootModel

from ...config.errors import InvalidOutput, RequestRefused
from ...models.chat import Answer
from ...models.structured import read_list
from ...models.tokens import count_tokens
from ...record.items import PRIVATE, Item
from ..background_model import BackgroundModel, numbered
from ..entities.links import Named
from ..quoting import as_one_line, author, stamp
from . import backlog
from .claims import (
    PASSED_ON,
    Claim,
    Number,
    Rejection,
    as_proposal,
    can_hold_facts,
    is_quoted,
    start_of,
)
from .policy import Proposal
from .refusals import Refusal
from .verifying import (
    DOUBTED,
    NOT_BORNE_OUT,
    FactOpinion,
    Statement,
    end_of_reply,
    holds_others_words,
    verify,
)

log = logging.getLogger(__name__)

_EXTRACT_PROMPT = Path(__file__).with_name("extract.md").read_text(encoding="utf-8")
_MEND_PROMPT = Path(__file__).with_name("mend.md").read_text(encoding="utf-8")
_MOST_FACTS_AN_ANSWER = 60
_ENTITY_TYPES = ("person", "organization", "place", "project", "animal", "other")


class CommitmentWatch(Protocol):
    """Receives the commitments' part of the answer, so that new talk is read only once."""

    def open_lines(self) -> str:
        """Trusted text on the commitments that are open, or none."""
        ...

    def flag(self, item_ids: Sequence[int]) -> None:
        """Take note of the lines that make, change or end one. It may be told twice."""


@dataclass
class Reading:
    """What came of the claims. Each is a proposal or a refusal."""

    proposals: list[Proposal] = field(default_factory=list)
    causes: list[tuple[int, int]] = field(default_factory=list)
    """The places among the proposals of a cause and its effect."""
    refusals: list[Refusal] = field(default_factory=list)


@dataclass
class _Page:
    """The lines of one request, by their numbers."""

    items: dict[int, Item] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def shown(self) -> str:
        return f"<messages>\n{numbered(self.lines)}\n</messages>"


class _Mended(Claim):
    claim: Number


class _LineNumber(RootModel[Number]):
    """An entry of a list of lines."""


async def read_claims(
    model: BackgroundModel, texts: list[Item], watch: CommitmentWatch | None = None
) -> Reading:
    """What the model finds in the texts: the facts that they bear out, and those refused."""
    reading = Reading()
    for page in _pages(texts, model):
        if any(map(can_hold_facts, page.items.values())):
            claims = await _read(model, page, watch)
            outcomes = await _with_provenance(model, page, claims)
            await _verify_owners(model, texts, page, claims, outcomes)
            _collect(reading, page, claims, outcomes)
    return reading


async def _read(
    model: BackgroundModel, page: _Page, watch: CommitmentWatch | None
) -> dict[int, Claim]:
    """The claims, by their positions in the answer."""
    if any(item.audience != PRIVATE for item in page.items.values()):
        watch = None
    still_open = await asyncio.to_thread(watch.open_lines) if watch else ""
    answer = await model.instruct(_EXTRACT_PROMPT, f"{page.shown()}\n{still_open}".strip())
    claims = read_list(answer, "facts", Claim)
    if len(claims) > _MOST_FACTS_AN_ANSWER:  # It has run away, or the batch should be halved.
        raise InvalidOutput(f"The answer holds more than {_MOST_FACTS_AN_ANSWER} facts.")
    if None in claims:
        log.warning("An entry of the model's list of facts holds no sentence, and is left out.")
    if watch and (flagged := _flagged(answer, page)):
        await asyncio.to_thread(watch.flag, flagged)
    return {position: claim for position, claim in enumerate(claims, 1) if claim}


def _flagged(answer: Answer, page: _Page) -> list[int]:
    with suppress(InvalidOutput):
        numbers = [each.root for each in read_list(answer, "commitments", _LineNumber) if each]
        return sorted({page.items[number].id for number in numbers if number in page.items})
    return []


async def _with_provenance(
    model: BackgroundModel, page: _Page, claims: dict[int, Claim]
) -> dict[int, Proposal | Rejection]:
    """Check each claim's provenance. One that fails may be mended once, in `claims`."""
    tainted = holds_others_words(page.items.values())

    def checked(claim: Claim) -> Proposal | Rejection:
        outcome = as_proposal(claim, page.items.get(claim.source), model.zone)
        if isinstance(outcome, Proposal):
            outcome.tainted = tainted
        return outcome

    outcomes = {position: checked(claim) for position, claim in claims.items()}
    refused = {at: each for at, each in outcomes.items() if isinstance(each, Rejection)}
    for mended in await _mend(model, page, claims, refused):
        if refused.pop(mended.claim, None):
            given = mended.model_fields_set - {"claim"}
            claim = claims[mended.claim].model_copy(update={k: getattr(mended, k) for k in given})
            claims[mended.claim], outcomes[mended.claim] = claim, checked(claim)
    return outcomes


async def _mend(
    model: BackgroundModel,
    page: _Page,
    claims: Mapping[int, Claim],
    refused: Mapping[int, Rejection],
) -> list[_Mended]:
    if not refused:
        return []
    near, told = set(), []
    for position, rejection in refused.items():
        claim = claims[position]
        quoting = [at for at, item in page.items.items() if is_quoted(claim.evidence, item.text)]
        cited = [at for at in (claim.source, *quoting) if at in page.items] or page.items
        near.update(at + step for at in cited for step in (-1, 0, 1))
        fields = claim.model_dump_json(include={"text", "source", "evidence"})
        told.append(as_one_line(f"Claim {position}: {fields} Refused: {rejection.reason}"))
    lines = [f"{at}. {line}" for at, line in enumerate(page.lines, 1) if at in near]
    task = "\n".join(["<messages>", *lines, "</messages>", *told])
    try:
        answer = await model.instruct(_MEND_PROMPT, task)
        return [each for each in read_list(answer, "mended", _Mended) if each]
    except (InvalidOutput, RequestRefused):  # The claims stay refused, where the owner sees them.
        return []


async def _verify_owners(
    model: BackgroundModel,
    texts: list[Item],
    page: _Page,
    claims: Mapping[int, Claim],
    outcomes: dict[int, Proposal | Rejection],
) -> None:
    """Put in `outcomes` what the second opinion makes of each fact that would be the owner's."""
    proposals, statements = {}, []
    for position, each in outcomes.items():
        if not (isinstance(each, Proposal) and each.origin == "owner" and each.source):
            continue
        if each.source.is_trusted:
            proposals[position] = each
            wording = None if each.tainted else each.text
            statements.append(Statement(each.source, each.evidence, wording))
        else:
            each.origin = "agent"
    near = {key for item in page.items.values() for key in (item.id, item.parent_id)}
    talk = [each for each in texts if each.id in near]
    opinions = await verify(model.ask, talk, statements, model.zone)
    for (position, proposal), opinion in zip(proposals.items(), opinions, strict=True):
        outcomes[position] = _judged(claims[position], proposal, opinion, model.zone)


def _judged(
    claim: Claim, proposal: Proposal, opinion: FactOpinion, zone: tzinfo
) -> Proposal | Rejection:
    match opinion.verdict:
        case "yes" if proposal.tainted:
            return _reworded(proposal, opinion, zone)
        case "yes":
            return replace(proposal, tainted=opinion.tainted)
        case "quoted" if claim.is_about_owner:
            return Rejection(PASSED_ON, is_doubt=True)
        case "quoted":
            return replace(proposal, origin="external")
        case "reply":  # Such as a "yes" to someone else, whose words would give its content.
            return replace(proposal, origin="agent")
        case "unsure":
            return Rejection(DOUBTED, is_doubt=True)
        case "no":
            return Rejection(NOT_BORNE_OUT)


def _reworded(proposal: Proposal, opinion: FactOpinion, zone: tzinfo) -> Proposal:
    """The fact in the check's words, with no name or note that only the first reading gave."""
    source = proposal.source
    assert source is not None

    def is_said(words: str) -> bool:
        return is_quoted(words, opinion.text) or is_quoted(words, source.text)

    entities = [
        Named(
            each.name,
            each.type if each.type.casefold() in _ENTITY_TYPES else "",
            [*filter(is_said, each.aliases)],
            each.qualifier if is_said(each.qualifier or "") else None,
        )
        for each in proposal.entities
        if is_said(each.name)
    ]
    return replace(
        proposal,
        text=opinion.text,
        valid_from=start_of(opinion.since, source.time, zone),
        entities=entities,
        tainted=opinion.tainted,
    )


def _collect(
    reading: Reading,
    page: _Page,
    claims: Mapping[int, Claim],
    outcomes: Mapping[int, Proposal | Rejection],
) -> None:
    places: dict[int, int] = {}
    for position, outcome in outcomes.items():
        claim = claims[position]
        if isinstance(outcome, Proposal):
            places[position] = len(reading.proposals)
            reading.proposals.append(outcome)
        else:
            cited = page.items.get(claim.source)
            sources = [cited] if cited else list(page.items.values())
            refusal = Refusal(claim.text, outcome.reason, sources, outcome.is_doubt, claim.pin)
            reading.refusals.append(refusal)
    for position, effect in places.items():
        causes = (places[each] for each in claims[position].caused_by if each in places)
        reading.causes += ((cause, effect) for cause in causes)


def _pages(texts: list[Item], model: BackgroundModel) -> list[_Page]:
    """The texts as lines, in requests that fit. A long message goes on over several."""
    pages, tokens = [_Page()], model.reading_tokens
    room = tokens
    for item in texts:
        text = end_of_reply(item.text or "") if item.role == "assistant" else item.text or ""
        head, start = f"[{stamp(item.time, model.zone)}] {_writer(item)}", 0
        while start < len(text):
            part = backlog.first_piece(text[start : start + tokens * 4 + 1], tokens)
            if (size := count_tokens(part)) > room:
                pages.append(_Page())
                room = tokens
            pages[-1].lines.append(f"{head}: {as_one_line(part)}")
            pages[-1].items[len(pages[-1].lines)] = item
            start, room = start + len(part), room - size
    return pages


def _writer(item: Item) -> str:
    is_own_note = (item.kind, item.origin) == ("document", "owner")
    return "Owner, in a note" if is_own_note else author(item, "Assistant")
