"""Keeps the prompt within the model's context."""

from langgraph.runtime import Runtime

from ..memory.compression import Compressor, slide
from .services import Services
from .state import TurnState, TurnUpdate


def compress(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Once the window is full, swap its older messages for the observations that are ready."""
    services = runtime.context
    update = make_room(state, services, services.compressor)
    if services.compressor is not slide:
        window = services.window({**state, **update})
        if services.keeper.request_observing(state["thread"], window.branch, window.messages):
            services.wake_worker()
    return update


def make_room(state: TurnState, services: Services, compressor: Compressor) -> TurnUpdate:
    window, budgets = services.window(state), services.budgets_of(state)
    log = services.history.log(tuple(state["log"]), window.revision)
    if window.tokens <= budgets.window and log.tokens <= budgets.log:
        return {}
    cut = compressor(services.memory.record, window, budgets)
    # Whatever a compressor says, the new message stays.
    return {"window_after": min(cut.window_after, window.branch.length - 1), "log": cut.log}
