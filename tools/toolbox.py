"""Gathers a run's tools, and decides which are in its requests and which are found by search."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import entry_points

from ..config.errors import EverthreadError, one_line
from ..config.plugins import resolve
from ..config.settings import Settings
from ..memory.budgets import Budgets
from ..models.chat import Wire
from ..record.runs.indirect import TOOL_RUN, TOOL_SEARCH, real_call, with_arguments
from ..record.runs.run import Run
from .builtin import memory, personality
from .builtin.tasks import CHAT_TOOLS, SUBAGENT, WORK_TOOLS
from .builtin.tool_search import ToolIndex, ToolSearch
from .policy import is_offered
from .schemas import conformed
from .tool import Role, Tool, as_tool

log = logging.getLogger(__name__)

Source = Callable[[], Iterable[Tool]]

MOST_IN_A_REQUEST = 128
"""OpenAI's limit."""

_CATEGORIES_NAMED = 40
_OWN = "the owner's own tools"


@dataclass(frozen=True)
class Toolset:
    """The tools of one run. Each mapping is by name, in an order that never changes."""

    listed: dict[str, Tool] = field(default_factory=dict)
    """Those in the request."""
    findable: dict[str, Tool] = field(default_factory=dict)
    categories: list[str] = field(default_factory=list)
    """A few words for each category of findable tool. None of them is a server's or a script's."""

    @property
    def usable(self) -> dict[str, Tool]:
        return self.listed | self.findable

    def named_for(self, role: Role) -> str | None:
        """The name of the listed tool that has this role."""
        return next((tool.name for tool in self.listed.values() if tool.role == role), None)

    @property
    def hint(self) -> str:
        if not self.categories:
            return ""
        named = self.categories[:_CATEGORIES_NAMED]
        if len(self.categories) > _CATEGORIES_NAMED:
            named.append("and more")
        return f"{TOOL_SEARCH} finds more tools, for: {'; '.join(named)}."

    def conform(self, function: Wire) -> Wire:
        """A call of the model's, with the arguments as its tool will get them."""
        name, written = real_call(function)
        if not (tool := self.listed.get(name) or self.findable.get(name)):
            return function
        arguments = conformed(json.loads(written), tool.parameters)
        return with_arguments(function, json.dumps(arguments, ensure_ascii=False))


class Toolbox:
    def __init__(
        self, settings: Settings, sources: Iterable[Source] = (), *, with_installed: bool = True
    ) -> None:
        self._sources, self._off = list(sources), set(settings.tools.off)
        self._index = ToolIndex()
        self._told: set[str] = set()
        self._built_in = memory.tools(settings)
        if settings.memory.personalities:
            self._built_in += personality.TOOLS
        points = entry_points(group="everthread.tools") if with_installed else ()
        installed = [point.name for point in points]
        found = (resolve(name, "tools", {}) for name in (*settings.tools.own, *installed))
        self.own = [as_tool(each) for each in found]

    def every(self, kind: str = "chat") -> Iterator[Tool]:
        """The tools for this kind of run, in the order of their claim to a place in the request."""
        if kind == "work":
            yield from WORK_TOOLS
        yield from self._built_in
        yield from self.own
        for source in self._sources:
            try:
                yield from [as_tool(each) for each in source()]
            except Exception as error:
                expected = isinstance(error, EverthreadError)
                log.warning("Some tools are left out: %s", one_line(error), exc_info=not expected)
        if kind != "subagent":
            yield SUBAGENT
        if kind == "chat":
            yield from CHAT_TOOLS

    def offered(self, run: Run, kind: str, budgets: Budgets) -> Toolset:
        if not budgets.tools:
            self._tell_once("The model's context is too small for tools, so it is offered none.")
            return Toolset()
        tools = self._allowed(run, kind)
        portable = [tool for tool in tools if tool.is_portable]
        if len(portable) == len(tools) and _fit(tools, budgets.tools):
            return Toolset(_by_name(tools))
        search = ToolSearch(self._index, budgets.tool_results)
        listed = _by_name(self._chosen(search.tools(), portable, budgets.tools))
        search.findable.extend(tool for tool in tools if tool.name not in listed)
        categories = sorted(set(self._categories_of(search.findable)))
        return Toolset(listed, _by_name(search.findable), categories)

    def _allowed(self, run: Run, kind: str) -> list[Tool]:
        """The tools that the run may use. Of two with one name, the first stays."""
        found: dict[str, Tool] = {}
        for tool in self.every(kind):
            wanted = tool.name not in self._off and is_offered(tool, run)
            if not wanted and tool not in WORK_TOOLS:
                continue
            if tool.name in found or tool.name in (TOOL_SEARCH, TOOL_RUN):
                self._tell_once(f"A second tool named {tool.name} is left out. Rename it.")
            else:
                found[tool.name] = tool
        return list(found.values())

    def _chosen(self, searching: list[Tool], tools: list[Tool], tokens: int) -> list[Tool]:
        """The core, then each whole category that fits.

        Tools that change while the agent runs stay out, so that the request's list stands still.
        """
        if _fit([*searching, *tools], tokens):
            return [*searching, *tools]
        chosen = [*searching, *(tool for tool in tools if tool.core)]
        by_category: dict[str, list[Tool]] = {}
        others = [tool for tool in tools if not (tool.core or tool.source)]
        for category, tool in zip(self._categories_of(others), others, strict=True):
            by_category.setdefault(category, []).append(tool)
        for each in by_category.values():
            if _fit([*chosen, *each], tokens):
                chosen += each
        return chosen

    def _categories_of(self, tools: list[Tool]) -> Iterator[str]:
        """One for each tool. One that states none is known by the first word of its name."""
        own = {tool.name for tool in self.own}
        for tool in tools:
            usual = _OWN if tool.name in own else tool.name.partition("_")[0]
            yield tool.source or tool.category or usual

    def _tell_once(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s", warning)


def _fit(tools: list[Tool], tokens: int) -> bool:
    return len(tools) <= MOST_IN_A_REQUEST and sum(tool.schema_tokens for tool in tools) <= tokens


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    return {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
