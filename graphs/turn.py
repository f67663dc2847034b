"""The topologies: what happens in a turn, and in what order."""

from collections.abc import Callable
from typing import Any, Literal

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..config.errors import SettingsError
from ..config.plugins import resolve
from ..config.settings import Settings
from ..nodes.act.model import model
from ..nodes.act.tools import pause, take_on, tools
from ..nodes.compress import compress
from ..nodes.personality_inject import personality_inject
from ..nodes.post_process import post_process
from ..nodes.services import Services
from ..nodes.state import TurnState
from .recall import recall_graph

TurnBuilder = StateGraph[TurnState, Services, TurnState, TurnState]
Nodes = dict[str, Any]
Topology = Callable[[Nodes], TurnBuilder]

_OURS = {"recall", "compress", "personality_inject", "act", "work", "post_process"}


def standard(nodes: Nodes) -> TurnBuilder:
    """Remember, make room, take on a personality, act, then learn from the turn."""
    return chain(nodes, "recall", "compress", "personality_inject", "act", "post_process")


def on_demand(nodes: Nodes) -> TurnBuilder:
    """The model searches its memory itself, when it sees the need."""
    return chain(nodes, "compress", "personality_inject", "act", "post_process")


def window(nodes: Nodes) -> TurnBuilder:
    """No observation log: old messages slide out of the prompt, and recall brings them back."""
    return chain(nodes, "recall", "personality_inject", "act", "post_process")


def work(nodes: Nodes) -> TurnBuilder:
    """A long task: it keeps a plan, folds old steps away, and ends only through task_control."""
    return chain(nodes, "recall", "compress", "personality_inject", "work", "post_process")


TOPOLOGIES: dict[str, Topology] = {
    "standard": standard,
    "on-demand": on_demand,
    "window": window,
    "work": work,
}


def chain(nodes: Nodes, *names: str) -> TurnBuilder:
    """The named nodes, one after another. Recall is left out if it is switched off."""
    steps = [(name, nodes[name]) for name in names if nodes[name] is not None]
    return StateGraph(TurnState, Services).add_sequence(steps).add_edge(START, steps[0][0])


def _after_model(state: TurnState) -> Literal["tools", "__end__"]:
    return "tools" if state["head"] == state["message"] else "__end__"


def _loop() -> Any:
    """model ⇄ tools, for a chat turn and for long work."""
    graph = StateGraph(TurnState, Services).add_node(model).add_node(tools)
    return graph.add_conditional_edges("model", _after_model)


def act_graph() -> CompiledStateGraph:
    return _loop().add_edge(START, "model").add_edge("tools", "model").compile(name="act")


def work_graph() -> CompiledStateGraph:
    graph = _loop().add_node(take_on).add_node(pause)
    graph.add_edge(START, "take_on").add_edge("take_on", "model")
    return graph.add_edge("tools", "pause").add_edge("pause", "model").compile(name="work")


def nodes_of(settings: Settings) -> Nodes:
    """Our nodes by name, with the owner's own in their place or beside them."""
    nodes: Nodes = {
        "recall": recall_graph(settings.recall.arms) if settings.recall.enabled else None,
        "compress": compress,
        "personality_inject": personality_inject,
        "act": act_graph(),
        "work": work_graph(),
        "post_process": post_process,
    }
    return nodes | {name: resolve(path, "nodes", nodes) for name, path in settings.nodes.items()}


def build_turn(settings: Settings, name: str | None = None) -> TurnBuilder:
    """The topology of that name; by default, the one in the settings."""
    name = name or settings.topology
    try:
        builder = resolve(name, "topologies", TOPOLOGIES)(nodes_of(settings))
    except KeyError as error:
        raise SettingsError(f"The topology {name} needs a node {error}.") from error
    unused = settings.nodes.keys() - _OURS - builder.nodes.keys()
    if unused and name == settings.topology:
        raise SettingsError(f"The topology {name} has no node {unused.pop()!r}.")
    return builder
