"""Lays a graph out from top to bottom, with each subgraph drawn inside its node."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from ...agent.topology import END, START, Drawing, Edge

_HEIGHT, _LETTER, _PADDING, _TITLE = 30, 7.4, 14, 14
_GAP_ACROSS, _GAP_DOWN, _DOT, _DETOUR = 10, 22, 12, 30


@dataclass
class NodeBox:
    """A node's place and size. `inner` is its subgraph."""

    path: tuple[str, ...]
    width: float
    height: float
    inner: "GraphLayout | None" = None
    x: float = 0
    y: float = 0

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def is_terminal(self) -> bool:
        return self.name in (START, END)

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


@dataclass
class GraphLayout:
    width: float
    height: float
    boxes: list[NodeBox]
    arrows: list[tuple[str, bool]]
    """Each edge's SVG path, and whether it is conditional."""


def lay_out(drawing: Drawing, path: tuple[str, ...] = ()) -> GraphLayout:
    boxes = {name: _box((*path, name), inner) for name, inner in drawing.nodes.items()}
    depths = _depths(drawing)
    if path and sum(edge.source == START for edge in drawing.edges) == 1:
        del boxes[START]  # The arrow into the subgraph says as much.
    if path and not any(edge.target == END and edge.conditional for edge in drawing.edges):
        boxes.pop(END, None)
    edges = [edge for edge in drawing.edges if edge.source in boxes and edge.target in boxes]
    levels = sorted({depths[name] for name in boxes})
    rows = [[box for box in boxes.values() if depths[box.name] == level] for level in levels]
    detours = [edge for edge in edges if depths[edge.target] - depths[edge.source] != 1]
    width, y = max(map(_width_of, rows)), 0.0
    if detours:
        width += 2 * _DETOUR
    for row in rows:
        x, height = (width - _width_of(row)) / 2, max(box.height for box in row)
        for box in row:
            box.x, box.y = x, y + (height - box.height) / 2
            x += box.width + _GAP_ACROSS
        y += height + _GAP_DOWN
    arrows = [
        (_curve(boxes[edge.source], boxes[edge.target], edge in detours, width), edge.conditional)
        for edge in edges
    ]
    return GraphLayout(width, y - _GAP_DOWN, list(boxes.values()), arrows)


def _box(path: tuple[str, ...], inner: Drawing | None) -> NodeBox:
    if path[-1] in (START, END):
        return NodeBox(path, _DOT, _DOT)
    label = len(path[-1]) * _LETTER + 2 * _PADDING
    if not inner:
        return NodeBox(path, max(label, 64), _HEIGHT)
    picture = lay_out(inner, path)
    width = max(picture.width + 2 * _PADDING, label, 220)
    return NodeBox(path, width, picture.height + 2 * _PADDING + _TITLE, picture)


def _width_of(row: list[NodeBox]) -> float:
    return sum(box.width for box in row) + _GAP_ACROSS * (len(row) - 1)


def _depths(drawing: Drawing) -> dict[str, int]:
    """Each node's longest distance from the start, leaving out the edges that loop back."""
    before: dict[str, list[str]] = {name: [] for name in drawing.nodes}
    leaving: dict[str, list[Edge]] = {name: [] for name in drawing.nodes}
    for edge in drawing.edges:
        leaving[edge.source].append(edge)
    visited = set()

    def walk(name: str, trail: tuple[str, ...]) -> None:
        visited.add(name)
        for edge in leaving[name]:
            if edge.target not in trail:
                before[edge.target].append(name)
                if edge.target not in visited:
                    walk(edge.target, (*trail, edge.target))

    walk(START, (START,))
    depths: dict[str, int] = {}
    for name in TopologicalSorter(before).static_order():
        depths[name] = 1 + max((depths[each] for each in before[name]), default=-1)
    return depths


def _curve(source: NodeBox, target: NodeBox, detours: bool, width: float) -> str:
    if detours:  # Forward ones go round by the right, and loops by the left.
        side = 1 if target.y > source.y else 0
        (x, y), (x2, y2) = (
            (box.x + box.width * side, box.y + box.height / 2) for box in (source, target)
        )
        points = x, y + 4, width * side, y + 4, width * side, y2 - 4, x2, y2 - 4
    else:
        x, y, x2, y2 = source.middle, source.y + source.height, target.middle, target.y - 1
        points = x, y, x, (y + y2) / 2, x2, (y + y2) / 2 - 4, x2, y2
    return "M{:.0f} {:.0f}C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}".format(*points)
