"""`Agent`: the one door to Everthread."""

from ..config.errors import EverthreadError, Veto
from ..memory.search.hits import Hit
from ..nodes.events import (
    Event,
    Failed,
    Finished,
    Notice,
    Reasoning,
    Recalled,
    Reply,
    Restarted,
    Text,
    ToolCalled,
    ToolReturned,
)
from ..tools.hooks import HookCall
from .agent import Agent

__all__ = [
    "Agent",
    "Event",
    "EverthreadError",
    "Failed",
    "Finished",
    "Hit",
    "HookCall",
    "Notice",
    "Reasoning",
    "Recalled",
    "Reply",
    "Restarted",
    "Text",
    "ToolCalled",
    "ToolReturned",
    "Veto",
]
