"""model ⇄ tools, for a chat turn and for long work."""

from typing import Any, Literal

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..nodes.act.model import model
from ..nodes.act.tools import pause, take_on, tools
from ..nodes.services import Services
from ..nodes.state import TurnState


def _after_model(state: TurnState) -> Literal["tools", "__end__"]:
    return "tools" if state["head"] == state["message"] else "__end__"


def _loop() -> Any:
    graph = StateGraph(TurnState, Services).add_node(model).add_node(tools)
    return graph.add_conditional_edges("model", _after_model)


def act_graph() -> CompiledStateGraph:
    return _loop().add_edge(START, "model").add_edge("tools", "model").compile(name="act")


def work_graph() -> CompiledStateGraph:
    graph = _loop().add_node(take_on).add_node(pause)
    graph.add_edge(START, "take_on").add_edge("take_on", "model")
    return graph.add_edge("tools", "pause").add_edge("pause", "model").compile(name="work")
