"""A tool is a typed function: its signature and docstring are the schema the model sees."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ValidationError, create_model

from ..config.errors import InputError
from ..memory.memory import Memory
from ..memory.search.scope import Scope
from ..models.chat import Wire


@dataclass
class ToolContext:
    """What a call may use, and what it leaves for the turn. It is every tool's first parameter."""

    memory: Memory
    scope: Scope
    message_id: int
    """The owner's message that began the turn."""
    result_tokens: int
    """A longer result is shown as an excerpt."""
    personalities: list[str]
    sources: list[int] = field(default_factory=list)
    """Ids of the items that the result quotes."""


class Tool:
    def __init__(self, function: Callable[..., str]) -> None:
        self.name, self._function = function.__name__, function
        _, *parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
        }
        self._arguments = create_model(self.name, __doc__=inspect.getdoc(function), **fields)
        self.schema: Wire = convert_to_openai_tool(self._arguments)

    def run(self, context: ToolContext, arguments: str) -> str:
        """Raises InputError, worded for the model, if the arguments do not fit."""
        try:
            parsed = self._arguments.model_validate_json(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))} {each['msg']}" for each in error.errors())
            raise InputError(f"Bad arguments: {json.dumps(list(faults))}") from None
        return self._function(context, **dict(parsed))
