"""Copies a graph, with its nodes bound to an agent and new ones at its ends."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt
from langsmith import tracing_context

from ...config.event_loop import EventLoopThread

Wrap = Callable[[tuple[str, ...], Runnable], Runnable]
"""Given a node and its path among the subgraphs, what to run in its place. A router has no path."""


def framed(
    source: Any, wrap: Wrap, state: Any, first: Callable[..., Any], last: Callable[..., Any]
) -> StateGraph:
    """The graph between two new nodes. It takes and gives plain `messages`."""
    target: Any = StateGraph(state, input_schema=MessagesState, output_schema=MessagesState)
    target.add_node(first).add_edge(START, first.__name__)
    _copy_into(target, source, wrap, (), first.__name__, last.__name__)
    return target.add_node(last).add_edge(last.__name__, END)


def wrapped(node: Any, wrap: Wrap, path: tuple[str, ...]) -> Runnable:
    """A subgraph stays a subgraph, so that its steps can be seen."""
    if not isinstance(node, CompiledStateGraph):
        return wrap(path, node)
    source = node.builder
    schemas = {"input_schema": source.input_schema, "output_schema": source.output_schema}
    copy = StateGraph(source.state_schema, **schemas)
    return _copy_into(copy, source, wrap, path).compile(name=node.name)


def _copy_into(
    target: StateGraph,
    source: StateGraph,
    wrap: Wrap,
    path: tuple[str, ...] = (),
    first: str = START,
    last: str = END,
) -> StateGraph:
    """`first` and `last` are nodes of the target that take the places of the source's ends."""

    def moved(name: str) -> str:
        return {START: first, END: last}.get(name, name)

    for name, spec in source.nodes.items():
        runnable = wrapped(spec.runnable, wrap, (*path, name))
        target.add_node(name, runnable, input_schema=spec.input_schema)
        target.nodes[name] = replace(spec, runnable=runnable)
    for start, end in source.edges:
        target.add_edge(moved(start), moved(end))
    for starts, end in source.waiting_edges:
        target.add_edge(list(starts), moved(end))
    for start, branches in source.branches.items():
        for branch in branches.values():
            ends = branch.ends or {name: name for name in (*source.nodes, END)}
            routes = {choice: moved(end) for choice, end in ends.items()}
            target.add_conditional_edges(moved(start), wrap((), branch.path), routes)
    leading_on = {start for start, _ in source.edges} | source.branches.keys()
    leading_on.update(start for starts, _ in source.waiting_edges for start in starts)
    for name, spec in source.nodes.items():
        if name not in leading_on and not spec.ends:
            target.add_edge(name, last)
    return target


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
    """A node that runs on the agent's own loop, with its context, whichever graph calls it."""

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
