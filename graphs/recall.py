"""plan → every arm at once → fuse → rerank → fit"""

from collections.abc import Sequence

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..nodes.recall import RecallState, arm, fit, fuse, plan, rerank
from ..nodes.services import Services
from ..nodes.state import TurnState


def recall_graph(arms: Sequence[str]) -> CompiledStateGraph:
    graph = StateGraph(RecallState, Services, input_schema=TurnState, output_schema=TurnState)
    graph.add_node(plan)
    graph.add_sequence([fuse, rerank, fit])
    # LangGraph keeps ":" for itself, and an arm may be named by its import path.
    nodes = {name.replace(":", "."): arm(name) for name in arms}
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge("plan", name)
    graph.add_edge(list(nodes) or "plan", "fuse").add_edge(START, "plan")
    return graph.compile(name="recall")  # pyright: ignore[reportReturnType]
