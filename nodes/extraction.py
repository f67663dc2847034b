"""The nodes of the extraction graph. The work itself is `memory.facts`'s."""

from typing import TypedDict

from langgraph.runtime import Runtime

from ..memory.facts import extraction
from ..memory.facts.backlog import EXTRACT_JOB
from ..memory.facts.extraction import Finding
from ..memory.record.items import Item
from .services import Services


class ExtractionState(TypedDict):
    """It is not checkpointed: a batch that fails is simply read again."""

    ids: list[int]
    texts: list[Item]
    findings: list[Finding]


def read(state: ExtractionState, runtime: Runtime[Services]) -> dict[str, list[Item]]:
    return {"texts": extraction.read(runtime.context.memory.record, state["ids"])}


async def extract(state: ExtractionState, runtime: Runtime[Services]) -> dict[str, list[Finding]]:
    """Ask for facts, and keep those that the texts bear out."""
    return {
        "findings": await extraction.find_claims(runtime.context.desk(EXTRACT_JOB), state["texts"])
    }


async def relate(state: ExtractionState, runtime: Runtime[Services]) -> dict[str, list[Finding]]:
    """Ask which of them repeat or contradict what is known."""
    memory, desk = runtime.context.memory, runtime.context.desk(EXTRACT_JOB)
    await extraction.relate(desk, memory.record, memory.search, state["findings"])
    return {"findings": state["findings"]}


def apply(state: ExtractionState, runtime: Runtime[Services]) -> None:
    """Store them, and make them searchable for the next batch."""
    memory = runtime.context.memory
    extraction.apply(memory.record, state["ids"], state["findings"])
    memory.upkeep.index_soon([each.id for each in state["findings"] if each.id])
    memory.upkeep.wait()
