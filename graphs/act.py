"""model ⇄ tools"""

from typing import Literal

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..nodes.model import model
from ..nodes.services import Services
from ..nodes.state import TurnState
from ..nodes.tools import tools


def _after_model(state: TurnState) -> Literal["tools", "__end__"]:
    return "tools" if state["head"] == state["message"] else "__end__"


def act_graph() -> CompiledStateGraph:
    graph = StateGraph(TurnState, Services).add_node(model).add_node(tools)
    graph.add_edge(START, "model").add_conditional_edges("model", _after_model)
    return graph.add_edge("tools", "model").compile(name="act")  # pyright: ignore[reportReturnType]
