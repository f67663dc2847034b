"""The nodes that a long task has besides `model` and `tools`."""

from langgraph.runtime import Runtime
from langgraph.types import interrupt

from ...record.runs.run import WORK
from ..services import Services
from ..state import TurnState, TurnUpdate


def take_on(state: TurnState) -> TurnUpdate:
    """Switch to the limits, rules and tools of long work."""
    return {"kind": WORK}


def pause(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Give the thread back for as long as the model asked to wait."""
    run, rounds = runtime.context.progress(state)
    if run.wake and any(call.ending == "wait" for call in rounds[-1].calls):
        interrupt({"until": run.wake})
    return {}
