"""Runs the calls that the model asked for, and waits for the owner's word on the others."""

import asyncio

from langgraph.runtime import Runtime
from langgraph.types import interrupt

from ..services import Services
from ..state import TurnState, TurnUpdate
from .tool_executor import ToolExecutor


async def tools(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """policy → approval → journal → run. When it is run again, finished calls are skipped."""
    while True:
        caller = await asyncio.to_thread(
            ToolExecutor, state, runtime.context, runtime.stream_writer
        )
        if not (waiting := await caller.settle_round()):
            return {"personalities": caller.personalities}
        # The answer is read from the record, so what the graph is resumed with does not matter.
        interrupt({"approvals": waiting})
