"""Learns from the turn."""

import logging

from langgraph.runtime import Runtime

from ..config.errors import ModelError
from ..memory.index.indexer import INDEX_JOB
from ..memory.record.items import load_items
from .services import Services
from .state import TurnState, TurnUpdate

log = logging.getLogger(__name__)

_EMBEDDED_IN_TURN_TOKENS = 1_000


def post_process(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Give the turn's messages their vectors. Long ones, which would be slow, go to a job."""
    services = runtime.context
    with services.memory.record.read() as db:
        said = load_items(db, {state["message"], state["head"]}).values()
    short = [item.id for item in said if item.tokens <= _EMBEDDED_IN_TURN_TOKENS]
    try:
        services.memory.indexer.embed(short)
    except ModelError as error:
        log.warning("The turn can be found by keyword only, for now: %s", error)
        short = []
    if len(short) < len(said):
        services.memory.jobs.enqueue(INDEX_JOB)
        services.wake_worker()
    return {}
