"""read → extract → relate, which stores the facts; with none to compare, read → extract → apply"""

from typing import Any, Literal

from langgraph.graph import START, StateGraph

from ..nodes.extraction import ExtractionContext, ExtractionState, apply, extract, read, relate


def _after_extract(state: ExtractionState) -> Literal["relate", "apply"]:
    return "relate" if state["findings"] else "apply"


def extraction_graph() -> Any:
    graph = StateGraph(ExtractionState, ExtractionContext)
    graph.add_sequence([read, extract]).add_node(relate).add_node(apply)
    graph.add_edge(START, "read").add_conditional_edges("extract", _after_extract)
    return graph.compile(name="extraction")
