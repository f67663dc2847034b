"""A compiled graph as plain data that can be drawn."""

from dataclasses import dataclass
from typing import Any

START, END = "__start__", "__end__"


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    conditional: bool


@dataclass(frozen=True)
class Drawing:
    nodes: "dict[str, Drawing | None]"
    """Each node, with its subgraph if it is one. `START` and `END` are among them."""
    edges: list[Edge]


def drawing_of(compiled: Any) -> Drawing:
    graph, inner = compiled.get_graph(), dict(compiled.get_subgraphs())
    return Drawing(
        {name: drawing_of(inner[name]) if name in inner else None for name in graph.nodes},
        [Edge(edge.source, edge.target, edge.conditional) for edge in graph.edges],
    )
