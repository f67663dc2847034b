"""Learns from the turn."""

from langgraph.runtime import Runtime

from ..memory.facts.backlog import EXTRACT_JOB
from .services import Services
from .state import TurnState, TurnUpdate


def post_process(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Index the turn's messages, and queue extraction if enough has been said."""
    services, memory = runtime.context, runtime.context.memory
    if memory.extracts and memory.next_to_extract(state["thread"]):
        memory.jobs.enqueue(EXTRACT_JOB, lane=state["thread"])
        services.wake_worker()
    memory.upkeep.index_soon([state["message"], state["head"]])
    return {}
