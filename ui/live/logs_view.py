"""The four log streams."""

from datetime import datetime
from typing import Any

from ...agent import Step, Text, Update
from ..agents import Agents
from ..markup import render
from .feed import View
from .hub import Hub
from .logs import Line


class LogsView(View):
    def __init__(self, hub: Hub, agents: Agents) -> None:
        super().__init__(hub, "")
        self._agents = agents
        self._drawn: dict[str, list[Line]] = {}

    def concerns(self, update: Update) -> bool:
        return not isinstance(update.event, Text | Step)

    def draw(self) -> dict[str, Any]:
        self._agents.notice_erasures()
        had = self._drawn
        self._drawn = {stream: list(lines) for stream, lines in self.hub.logbook.streams.items()}
        return {
            stream: render("log_lines", lines=lines, clock=self._clock)
            for stream, lines in self._drawn.items()
            if had.get(stream) != lines
        }

    def _clock(self, line: Line) -> datetime:
        return datetime.fromtimestamp(line.time, self.agent.memory.zone)
