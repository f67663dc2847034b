"""Runs a node on the agent's own loop, with its services, whichever graph has called it."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from langsmith import tracing_context

from ...config.event_loop import EventLoopThread


class _Call(TypedDict):
    node: Runnable
    input: Any
    result: Any


async def _call(state: _Call, config: RunnableConfig) -> dict[str, Any]:
    return {"result": await state["node"].ainvoke(state["input"], config)}


# Only a graph can give a node its runtime.
_CALLER: Any = StateGraph(_Call).add_node(_call).add_edge(START, "_call").compile()


@dataclass(eq=False)
class Bound(Runnable):
    node: Runnable
    loop: EventLoopThread
    context: Any

    def __post_init__(self) -> None:
        self.name = getattr(self.node, "name", None)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        results = list(map(_passed_on, self.loop.iterate(partial(self._run, input))))
        return results[-1]

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        async with aclosing(self.loop.aiterate(partial(self._run, input))) as parts:  # pyright: ignore[reportArgumentType]
            return [_passed_on(part) async for part in parts][-1]

    async def _run(self, state: Any, emit: Callable[[tuple[str, Any]], None]) -> None:
        call = {"node": self.node, "input": state}
        with tracing_context(enabled=False):
            modes = ["custom", "updates"]
            stream = _CALLER.astream(call, context=self.context, stream_mode=modes)
            async with aclosing(stream):
                async for part in stream:
                    emit(part)


def _passed_on(part: tuple[str, Any]) -> Any:
    """Events and interrupts go to the calling graph. What is left is the node's result."""
    mode, data = part
    if mode == "custom":
        return get_stream_writer()(data)
    if "__interrupt__" in data:
        interrupt(data["__interrupt__"][0].value)
        return None
    return data["_call"]["result"]
