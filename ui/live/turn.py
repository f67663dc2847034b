"""A turn as far as it has got, kept here so that a page can join it at any moment."""

import time
from dataclasses import dataclass, field
from typing import Any

from ...agent import Notice, Reasoning, Recalled, Restarted, Step, Text, ToolCalled, ToolReturned


@dataclass
class Call:
    name: str
    arguments: str
    result: str | None = None
    failed: bool = False


@dataclass
class Turn:
    run_id: int
    thread: str
    began: float = field(default_factory=time.monotonic)
    over: bool = False
    reply_id: str | None = None
    problem: str = ""
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    recalled: int = 0
    running: set[tuple[str, ...]] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)

    def note(self, event: Any) -> None:
        match event:
            case Text():
                self.text.append(event.text)
            case Reasoning():
                self.reasoning.append(event.text)
            case Restarted():
                self.text = [event.text]
            case Recalled():
                self.recalled = len(event.hits)
            case ToolCalled():
                self.calls[event.id] = Call(event.name, event.arguments)
            case ToolReturned():
                call = self.calls.setdefault(event.id, Call(event.name, ""))
                call.result, call.failed = event.result, event.failed
            case Notice():
                self.notices.append(event.text)
            case Step(done=False):
                self.running = self.running | {event.path}
            case Step():
                self.running = self.running - {event.path}
                self.steps.append(event)
