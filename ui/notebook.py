"""Hits and graphs in a notebook, drawn with no script and no network."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..agent import Hit
from ..agent.topology import drawing_of
from .dashboard.graph_layout import lay_out
from .dashboard.markup import render

_STYLE = """<style>
.et-topology { width: 100%; font: 13px sans-serif; fill: currentColor }
.et-topology .edge { fill: none; stroke: #888 }
.et-topology .conditional { stroke-dasharray: 4 3 }
.et-topology circle, .et-topology marker { fill: #888 }
.et-topology rect { fill: #8881; stroke: #8886 }
.et-topology .node rect { fill: #6b7fd733; stroke: #6b7fd7 }
.et-topology .node text { text-anchor: middle }
</style>"""


@dataclass(frozen=True, repr=False)
class Display:
    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def show(hits: Iterable[Hit]) -> Display:
    hits = list(hits)
    cards = "".join(hit._repr_html_() for hit in hits) or "Nothing relevant is remembered."
    return Display(cards, "\n".join(f"#{hit.id} {hit.text}" for hit in hits))


def draw(graph: Any) -> Display:
    """A compiled graph with its subgraphs. LangGraph's own picture comes from a web service."""
    drawing = drawing_of(graph)
    page = str(render("topology", name="", picture=lay_out(drawing), running=(), done=()))
    edges = "\n".join(f"{edge.source} → {edge.target}" for edge in drawing.edges)
    return Display(_STYLE + page[page.index("<svg") :], edges)
