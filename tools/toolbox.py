"""Gathers the tools that a run is offered."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import entry_points

from ..config.errors import EverthreadError, one_line
from ..config.plugins import resolve
from ..config.settings import Settings
from ..memory.runs.run import Run
from ..models.tokens import count_tokens
from .personality import personality_load, personality_update
from .policy import is_offered
from .remembering import memory_forget, memory_read, memory_recall, memory_remember
from .tool import Tool
from .working import HANDING_OVER, SUBAGENT, WORKING

log = logging.getLogger(__name__)

Source = Callable[[], Iterable[Tool]]


class Toolbox:
    def __init__(self, settings: Settings, sources: Iterable[Source] = ()) -> None:
        self._sources, self._off = list(sources), set(settings.tools.off)
        self._left_out: set[str] = set()
        self._memory = [Tool.of(memory_read, risk="read", external=False)]
        if settings.recall.enabled:
            self._memory.append(Tool.of(memory_recall, risk="read", external=False))
        if settings.memory.facts:
            self._memory.append(Tool.of(memory_remember, risk="memory", external=False))
        for function in (personality_load, personality_update) * settings.memory.personalities:
            self._memory.append(Tool.of(function, risk="memory", external=False))
        self._memory.append(Tool.of(memory_forget, risk="destructive", external=False))
        installed = [point.name for point in entry_points(group="everthread.tools")]
        self.own = [
            as_tool(resolve(name, "tools", {})) for name in (*settings.tools.own, *installed)
        ]

    def every(self, kind: str = "chat") -> Iterator[Tool]:
        """Those that a small context keeps come first."""
        yield from WORKING * (kind == "work")
        yield from self._memory
        yield from self.own
        for source in self._sources:
            try:
                yield from list(source())
            except Exception as error:
                expected = isinstance(error, EverthreadError)
                log.warning("Some tools are left out: %s", one_line(error), exc_info=not expected)
        yield from [SUBAGENT] * (kind != "subagent")
        yield from HANDING_OVER * (kind == "chat")

    def offered(self, run: Run, kind: str, tokens: int) -> dict[str, Tool]:
        """By name, in an order that never changes. Of two with one name, the first stays."""
        found: dict[str, Tool] = {}
        for tool in self.every(kind):
            wanted = tool in WORKING or (is_offered(tool, run) and tool.name not in self._off)
            if not wanted or tool.name in found:
                continue
            if (cost := count_tokens(json.dumps(tool.schema))) <= tokens:
                found[tool.name], tokens = tool, tokens - cost
            elif tool.name not in self._left_out:
                self._left_out.add(tool.name)
                log.info("The model's context has no room for the tool %s.", tool.name)
        return dict(sorted(found.items()))


def as_tool(tool: Tool | Callable[..., object]) -> Tool:
    return tool if isinstance(tool, Tool) else Tool.of(tool)
