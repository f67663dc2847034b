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
from ..models.tokens import count_tokens
from ..record.runs.indirect import TOOL_RUN, TOOL_SEARCH, real_call, with_arguments
from ..record.runs.run import Run
from .builtin.memory import REMEMBER, memory_forget, memory_read, memory_recall, preview_forget
from .builtin.personality import TOOLS as PERSONALITY_TOOLS
from .builtin.tasks import CHAT_TOOLS, SUBAGENT, WORK_TOOLS
from .builtin.tool_search import ToolIndex, ToolSearch, tool_run
from .policy import is_offered
from .schemas import conformed
from .tool import Role, Tool

log = logging.getLogger(__name__)

Source = Callable[[], Iterable[Tool]]

CORE = frozenset(
    {
        *("memory_recall", "memory_read", "memory_remember", "memory_forget"),
        *("personality_load", "personality_update", "schedule_add", "schedule_manage"),
        *("web_search", "web_fetch", "web_research", "sandbox_exec", "mail_send"),
        *("task_control", "task_plan"),
    }
)
"""Those of these that a run may use are in each of its requests, whatever the budget."""

MOST_IN_A_REQUEST = 128
"""OpenAI's limit."""

_SEARCH_RESULT_TOKENS, _SEARCH_RESULT_CHARS = 1_500, 12_000
_KINDS_NAMED = 40
_KINDS = {
    "config": "your settings",
    "file": "workspace files",
    "image": "making images",
    "self": "changing your own code",
    "shelf": "the shelf of episodes",
    "skill": "skills",
    "spawn": "subagents",
    "task": "background tasks",
}
"""What the model is told of built-in tools, by the first word of their names."""
_OWN = "the owner's own tools"


@dataclass(frozen=True)
class Toolset:
    """The tools of one run. Each mapping is by name, in an order that never changes."""

    listed: dict[str, Tool] = field(default_factory=dict)
    """Those in the request."""
    findable: dict[str, Tool] = field(default_factory=dict)
    kinds: list[str] = field(default_factory=list)
    """A few words for each kind of findable tool. None of them is a server's or a script's."""

    @property
    def usable(self) -> dict[str, Tool]:
        return self.listed | self.findable

    def named_for(self, role: Role) -> str | None:
        """The name of the listed tool that has this role."""
        return next((tool.name for tool in self.listed.values() if tool.role == role), None)

    @property
    def hint(self) -> str:
        if not self.kinds:
            return ""
        more = "; and more" if len(self.kinds) > _KINDS_NAMED else ""
        return f"{TOOL_SEARCH} finds more tools, for: {'; '.join(self.kinds[:_KINDS_NAMED])}{more}."

    def conform(self, function: Wire) -> Wire:
        """A call of the model's, with the arguments as its tool will get them."""
        name, written = real_call(function)
        if not (tool := self.listed.get(name) or self.findable.get(name)):
            return function
        arguments = conformed(json.loads(written), tool.parameters)
        return with_arguments(function, json.dumps(arguments, ensure_ascii=False))


class Toolbox:
    def __init__(self, settings: Settings, sources: Iterable[Source] = ()) -> None:
        self._sources, self._off = list(sources), set(settings.tools.off)
        self._index = ToolIndex()
        self._told: set[str] = set()
        self._memory = [Tool.of(memory_read, risk="read", external=False, offered_to="group")]
        if settings.recall.enabled:
            self._memory.append(
                Tool.of(
                    memory_recall, risk="read", role="recall", external=False, offered_to="group"
                )
            )
        if settings.memory.facts:
            self._memory.append(REMEMBER)
        if settings.memory.personalities:
            self._memory += PERSONALITY_TOOLS
        self._memory.append(
            Tool.of(memory_forget, preview=preview_forget, risk="destructive", external=False)
        )
        installed = [point.name for point in entry_points(group="everthread.tools")]
        self.own = [
            as_tool(resolve(name, "tools", {})) for name in (*settings.tools.own, *installed)
        ]

    def every(self, kind: str = "chat") -> Iterator[Tool]:
        """Those with the first claim to a place in the request come first."""
        yield from WORK_TOOLS * (kind == "work")
        yield from self._memory
        yield from self.own
        for source in self._sources:
            try:
                yield from list(source())
            except Exception as error:
                expected = isinstance(error, EverthreadError)
                log.warning("Some tools are left out: %s", one_line(error), exc_info=not expected)
        yield from [SUBAGENT] * (kind != "subagent")
        yield from CHAT_TOOLS * (kind == "chat")

    def offered(self, run: Run, kind: str, budgets: Budgets) -> Toolset:
        if not budgets.tools:
            self._tell_once("The model's context is too small for tools, so it is offered none.")
            return Toolset()
        tools = self._allowed(run, kind)
        portable = [tool for tool in tools if tool.is_portable]
        if len(portable) == len(tools) and _fit(tools, budgets.tools):
            return Toolset(_by_name(tools))
        finder = ToolSearch(self._index, min(budgets.tool_results * 3 // 4, _SEARCH_RESULT_TOKENS))
        searching = [
            Tool.of(
                finder.tool_search,
                risk="read",
                role="find_tools",
                external=False,
                result_chars=_SEARCH_RESULT_CHARS,
            ),
            Tool.of(tool_run, risk="read", external=False),
        ]
        listed = _by_name(self._chosen(searching, portable, budgets.tools))
        finder.tools.extend(tool for tool in tools if tool.name not in listed)
        kinds = sorted(set(self._kinds_of(finder.tools)))
        return Toolset(listed, _by_name(finder.tools), kinds)

    def _allowed(self, run: Run, kind: str) -> list[Tool]:
        """Of two with one name, the first stays."""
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
        """The core, then each whole kind that fits.

        Kinds that change while the agent runs stay out, so that the request's list stands still.
        """
        if _fit([*searching, *tools], tokens):
            return [*searching, *tools]
        chosen = [*searching, *(tool for tool in tools if tool.name in CORE)]
        others = [tool for tool in tools if tool.name not in CORE and not tool.source]
        by_kind: dict[str, list[Tool]] = {}
        for kind, tool in zip(self._kinds_of(others), others, strict=True):
            by_kind.setdefault(kind, []).append(tool)
        for each in by_kind.values():
            if _fit([*chosen, *each], tokens):
                chosen += each
        return chosen

    def _kinds_of(self, tools: list[Tool]) -> Iterator[str]:
        own = {tool.name for tool in self.own}
        for tool in tools:
            word = tool.name.partition("_")[0]
            yield tool.source or (_OWN if tool.name in own else _KINDS.get(word, word))

    def _tell_once(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s", warning)


def as_tool(tool: Tool | Callable[..., object]) -> Tool:
    return tool if isinstance(tool, Tool) else Tool.of(tool)


def _fit(tools: list[Tool], tokens: int) -> bool:
    if len(tools) > MOST_IN_A_REQUEST:
        return False
    return sum(count_tokens(json.dumps(tool.schema)) for tool in tools) <= tokens


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    return {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
