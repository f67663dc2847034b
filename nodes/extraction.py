"""The nodes of the extraction graph. The work itself is `memory.facts`'s."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

from langgraph.runtime import Runtime

from ..config.errors import InvalidOutput, RequestRefused
from ..memory.background_model import BackgroundModel
from ..memory.batches.skipping import TextRange
from ..memory.facts import comparison, extraction
from ..memory.facts.backlog import EXTRACT_JOB, Portion
from ..memory.facts.comparison import Finding
from ..memory.facts.reading import CommitmentWatch
from ..memory.facts.refusals import Refusal
from ..memory.memory import Memory
from ..models.tiers import Models
from ..record.items import Item
from ..record.leases import Lease

_SHORT_PAGE_TOKENS = 600


@dataclass(frozen=True)
class ExtractionContext:
    """What the extraction graph works with."""

    memory: Memory
    models: Models
    commitments: CommitmentWatch | None = None


class ExtractionState(TypedDict):
    """One batch of texts. It is not checkpointed: a batch that fails is simply read again."""

    ids: list[int]
    spans: NotRequired[Mapping[int, TextRange]]
    alone: NotRequired[bool]
    """Set on the last try of a single text."""
    purpose: NotRequired[str]
    texts: list[Item]
    findings: list[Finding]
    refused: list[Refusal]


def read(state: ExtractionState, runtime: Runtime[ExtractionContext]) -> dict[str, list[Item]]:
    record, alone = runtime.context.memory.record, state.get("alone", False)
    return {"texts": extraction.read(record, _portion(state), alone=alone)}


async def extract(
    state: ExtractionState, runtime: Runtime[ExtractionContext]
) -> dict[str, list[Finding] | list[Refusal]]:
    """Ask for facts, and tell those that the texts bear out from those that are refused."""
    model = _model(state, runtime)
    if state.get("alone"):  # A single text cannot be halved, but its answer may have been too long.
        model = replace(model, reading_tokens=min(model.reading_tokens, _SHORT_PAGE_TOKENS))
    findings, refused = await extraction.find_claims(
        model, state["texts"], runtime.context.commitments
    )
    return {"findings": findings, "refused": refused}


async def relate(state: ExtractionState, runtime: Runtime[ExtractionContext]) -> None:
    """Ask which of them repeat or contradict what is known, and store them, one batch at a time."""
    memory, model = runtime.context.memory, _model(state, runtime)
    async with Lease(memory.record, comparison.LEASE).held():
        try:
            await comparison.relate(model, memory.record, memory.search, state["findings"])
        except (InvalidOutput, RequestRefused):
            # A known fact may be the cause. Then the findings are kept for the night to compare.
            if not state.get("alone"):
                raise
        await asyncio.to_thread(apply, state, runtime)


def apply(state: ExtractionState, runtime: Runtime[ExtractionContext]) -> None:
    """Store them, and make them searchable for the next batch."""
    memory, purpose = runtime.context.memory, state.get("purpose", EXTRACT_JOB)
    extraction.apply(memory.record, _portion(state), state["findings"], state["refused"], purpose)
    memory.upkeep.index_soon([each.id for each in state["findings"] if each.id])
    memory.upkeep.wait()


def _portion(state: ExtractionState) -> Portion:
    return Portion(state["ids"], state.get("spans", {}))


def _model(state: ExtractionState, runtime: Runtime[ExtractionContext]) -> BackgroundModel:
    context = runtime.context
    purpose = state.get("purpose", EXTRACT_JOB)
    return BackgroundModel.of(context.models.fast, context.memory.zone, purpose)
