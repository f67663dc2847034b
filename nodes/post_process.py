"""Starts all that follows a turn."""

from langgraph.runtime import Runtime

from ..memory.facts.backlog import EXTRACT_JOB
from ..record.runs import ledger
from .services import Services
from .state import TurnState, TurnUpdate


def post_process(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Queue extraction and the idle job, tell the features, and index the turn's messages."""
    services, memory = runtime.context, runtime.context.memory
    if memory.extracts and memory.next_to_extract(state["thread"]):
        memory.jobs.enqueue(EXTRACT_JOB, lane=state["thread"])
        services.wake_worker()
    services.queue_idle_job(state["thread"])
    with memory.record.read() as db:
        run = ledger.get(db, state["message"])
    if not run.is_active:
        services.after_turn(run)
    memory.upkeep.index_soon([state["message"], state["head"]])
    return {}
