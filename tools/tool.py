"""A tool is a typed function: its signature and docstring are the schema the model sees."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, ValidationError, create_model

from ..config.errors import InputError
from ..config.plugins import LANGCHAIN_IMPORT
from ..memory.erasure.plans import Preview
from ..memory.memory import Memory
from ..memory.search.scope import Scope
from ..models.chat import Answer, Request, Wire
from ..models.tokens import count_tokens
from ..record.runs.journal import Ending
from ..record.runs.run import Run, TierName
from .hooks import HookCall
from .schemas import portable
from .taint import Objection, Taint

Risk = Literal["read", "contained", "memory", "outward", "destructive", "unknown"]
Role = Literal["recall", "find_tools", "plan"]
Arguments = dict[str, Any]


class Host(Protocol):
    """What a call may ask of the agent. It has the rights of the calling turn and no more."""

    @property
    def context_tokens(self) -> int:
        """The context size of the calling turn's model."""
        ...

    @property
    def tools(self) -> Collection["Tool"]:
        """Those that the calling turn may use."""
        ...

    def offers(self, tool: str) -> bool:
        """Whether the calling turn may use the tool of that name."""
        ...

    async def consult(self, request: Request, tier: TierName) -> Answer:
        """Ask a model that sees nothing but this request."""
        ...

    async def hook(self, call: HookCall) -> None:
        """Run the owner's hooks, for a tool that this call uses by itself."""

    async def say(self, text: str) -> None:
        """Send the owner a message now, before the turn's reply."""

    def think(self, text: str) -> None:
        """Show this as the turn's reasoning."""

    async def next_message(self, seconds: float) -> str | None:
        """Wait for the owner's next message in this thread. None if it does not come in time."""
        ...

    async def subagent(self, task: str, tier: TierName, tools: list[str] | None) -> str:
        """Have a subagent do the task, and return its report."""
        ...

    async def start_task(self, task: str, tier: TierName, continues: int | None) -> int:
        """Begin a work run in a thread of its own, and return its id."""
        ...

    async def cancel_task(self, run_id: int) -> None: ...

    def preview_forgetting(self, ids: list[str], matching: str | None) -> Preview:
        """All that forgetting these would erase. It blocks, and changes nothing."""
        ...

    async def forget(self, plan: Preview) -> None:
        """Erase what the preview lists."""


@dataclass
class ToolContext:
    """What a call may use, and what it leaves for the turn."""

    memory: Memory
    scope: Scope
    run: Run
    host: Host
    result_tokens: int
    """A longer result is shown as an excerpt."""
    personalities: list[str]
    taint: Taint
    external: bool = False
    """Whether the result holds text from outside. A call may set it."""
    sources: list[int] = field(default_factory=list)
    """Ids of the items that the result quotes."""
    addresses: list[str] = field(default_factory=list)
    """Those in the result that the search engine gave, which a tainted turn may fetch."""
    shares_request: bool = False
    """Whether the call took the owner's request to the web."""
    loads_personality: bool = False
    """Whether the call set `personalities`, which then hold for the thread."""
    files: list[Path] = field(default_factory=list)
    """Files to send with the reply."""
    ending: Ending | None = None
    """Set by a call whose result is the turn's reply, or that makes the run wait."""
    approved: Preview | None = None
    """What the owner has agreed to erase, if they were asked."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Wire
    """The arguments' JSON Schema."""
    call: Callable[[ToolContext, Arguments], Awaitable[str]]
    risk: Risk | Callable[[Arguments], Risk] = "unknown"
    """A function is given the arguments as `parse` returns them."""
    external: bool = True
    """Whether its results hold text from outside."""
    fetches: str | None = None
    """The argument that holds a URL which the call will request."""
    site: Callable[[Arguments], str] | None = None
    """The web site that a call is confined to. An approval then covers at most that site, for
    one run."""
    family: str | None = None
    """A name under which the owner can allow it together with others."""
    repeatable: bool = False
    """Whether the same call may give another result later in a turn."""
    result_chars: int | None = None
    """How much of its result the model sees, if that is more than of any other."""
    parse: Callable[[Arguments], Arguments] = dict
    source: str | None = None
    """Where it comes from, in words for the model, if such tools come and go as the agent runs."""
    guard: Callable[[ToolContext, Arguments], Objection | None] | None = None
    """Judges a call written with untrusted text in view. With none, only a `read` or `contained`
    call can then run unasked."""
    preview: Callable[[ToolContext, Arguments], Preview] | None = None
    """Works out what a call would erase. The owner approves that list, and not just the call."""
    subjects: Callable[[Arguments], Iterable[int | str]] | None = None
    """The ids of the items that a call is about. An approval quotes them, as an id says nothing."""
    offered_to: Literal["private", "group", "anyone", "scheduled", "work"] = "private"
    """`group` adds the owner's turns in a group, and `anyone` those of its other members.
    `scheduled` leaves only the runs of a scheduled job, and `work` only those of long work."""
    core: bool = False
    """Whether it is in every request of a run that may use it, whatever the budget."""
    category: str | None = None
    """A few words that tell the model of it and its like, when they are left to be searched for."""
    written_in_code: tuple[str, Wire] | None = None
    """The description and parameters, if they come from code that the owner installed."""
    role: Role | None = None
    """What it is for, if the prompt has to know."""

    @classmethod
    def of(cls, function: Callable[..., Any], **options: Any) -> Self:
        """From a sync or async function or method. Its first parameter may be a ToolContext."""
        parameters = [*inspect.signature(function, eval_str=True).parameters.values()]
        takes_context = bool(parameters) and (
            parameters[0].annotation is ToolContext or parameters[0].name == "context"
        )
        if takes_context:
            del parameters[0]
        model, schema = _arguments_of(function.__name__, _Signature(parameters))

        async def call(context: ToolContext, arguments: Arguments) -> str:
            first = [context] if takes_context else []
            if inspect.iscoroutinefunction(function):
                return str(await function(*first, **arguments))
            return str(await asyncio.to_thread(function, *first, **arguments))

        def parse(arguments: Arguments) -> Arguments:
            # Left out in silence, the call would not be the one that the owner was shown.
            if unknown := sorted(arguments.keys() - model.model_fields.keys()):
                raise InputError(f"Bad arguments: it takes no {json.dumps(unknown)}.")
            try:
                return dict(model.model_validate(arguments))
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))} {e['msg']}" for e in error.errors())
                raise InputError(f"Bad arguments: {json.dumps(list(faults))}") from None

        description = inspect.getdoc(function) or ""
        options.setdefault("written_in_code", (description, schema))
        return cls(function.__name__, description, schema, call, parse=parse, **options)

    @property
    def is_trusted(self) -> bool:
        """Whether its schema is trusted text. A server's is not, nor one that was changed since."""
        return self.written_in_code == (self.description, self.parameters)

    @property
    def schema(self) -> Wire:
        """The definition that a request holds."""
        described = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**described, "parameters": self._portable}}

    @cached_property
    def schema_tokens(self) -> int:
        return count_tokens(json.dumps(self.schema))

    @property
    def is_portable(self) -> bool:
        """Whether every provider accepts its name and parameters in a request."""
        return self._portable is not None

    @cached_property
    def _portable(self) -> Wire | None:
        return portable(self.name, self.parameters)

    def risk_of(self, arguments: Arguments) -> Risk:
        return self.risk(arguments) if callable(self.risk) else self.risk


def as_tool(given: Tool | Callable[..., Any], **options: Any) -> Tool:
    """The tool itself, or one made from a function with these options."""
    return given if isinstance(given, Tool) else Tool.of(given, **options)


def no_objection(context: ToolContext, arguments: Arguments) -> None:
    """The guard of a tool that is as safe with untrusted text in view as without."""


class _Signature(tuple[inspect.Parameter, ...]):
    def __hash__(self) -> int:
        """By names alone, since a default may be a list."""
        return hash(tuple(each.name for each in self))


@lru_cache(maxsize=512)
def _arguments_of(name: str, parameters: _Signature) -> tuple[type[BaseModel], Wire]:
    with LANGCHAIN_IMPORT:
        from langchain_core.utils.function_calling import convert_to_openai_tool

    fields: dict[str, Any] = {
        each.name: (
            str if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for each in parameters
    }
    model = create_model(name, **fields)
    return model, convert_to_openai_tool(model)["function"]["parameters"]
