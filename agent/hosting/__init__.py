"""The agent's nodes in a graph that someone else runs: a user's own, or Studio's."""

from .nodes import ChatState, TurnNodes

__all__ = ["ChatState", "TurnNodes"]
