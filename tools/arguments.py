"""Gives a model's arguments the types that the tool's schema asks for.

Only what can mean one thing is changed. Anything else is left for the tool to refuse.
"""

import json
import math
import re
from itertools import chain, repeat
from typing import Any

from ..models.chat import Wire
from .schemas import (
    SchemaReader,
    TooIntricate,
    choices_of,
    listed,
    properties_of,
    type_of,
    types_of,
)

_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_MOST_PARTS = 50_000


def conformed(arguments: Wire, schema: Wire) -> Wire:
    """Each argument by itself, so that one which cannot be followed leaves the others mended."""
    result = {}
    for name, given in arguments.items():
        try:
            result |= _Conformer(schema).value({name: given}, {**schema, "type": "object"}, 0)
        except TooIntricate:
            result[name] = given
    return result


class _Conformer:
    def __init__(self, root: Wire) -> None:
        self._reader = SchemaReader(root, _MOST_PARTS)

    def value(self, value: Any, part: Any, depth: int) -> Any:
        alternatives = self._alternatives(part, depth)
        types = _types(alternatives)
        if types and not _is_among(value, types):
            value = next((each for each in _readings(value) if _is_among(each, types)), value)
        fitting = [each for each in alternatives if type_of(value) in types_of(each)]
        if isinstance(value, dict) and fitting:
            return self._object(value, fitting, depth + 1)
        if isinstance(value, list) and fitting:
            places = listed(fitting[0], "prefixItems") or listed(fitting[0], "items")
            rest = {"anyOf": [each.get("items") for each in fitting]}
            parts = zip(value, chain(places, repeat(rest)), strict=False)
            return [self.value(item, part, depth + 1) for item, part in parts]
        return value

    def _object(self, value: Wire, alternatives: list[Wire], depth: int) -> Wire:
        result = {}
        for name, given in value.items():
            naming = [each for each in alternatives if name in properties_of(each)]
            parts = [properties_of(each)[name] for each in naming]
            part = {"anyOf": parts or [each.get("additionalProperties") for each in alternatives]}
            is_optional = not all(name in listed(each, "required") for each in naming)
            if not (is_optional and _means_absent(given, _types(self._alternatives(part, depth)))):
                result[name] = self.value(given, part, depth)
        return result

    def _alternatives(self, given: Any, depth: int) -> list[Wire]:
        """The schemas of which a value must fit one."""
        part = self._reader.flattened(given, depth)
        if not (choices := choices_of(part)):
            return [part]
        shared = {key: value for key, value in part.items() if key not in ("anyOf", "oneOf")}
        merged = ({"allOf": [choice, shared]} for choice in choices)
        return [each for choice in merged for each in self._alternatives(choice, depth + 1)]


def _means_absent(value: Any, types: set[str]) -> bool:
    """Where the schema itself offers null, it is a value: it may clear a due date."""
    if value is None:
        return "null" not in types
    return value == "" and bool(types) and "string" not in types


def _types(alternatives: list[Wire]) -> set[str]:
    """Empty if any value will do."""
    types = [types_of(each) for each in alternatives]
    return {name for each in types for name in each} if all(types) else set()


def _is_among(value: Any, types: set[str]) -> bool:
    return type_of(value) in types or (type_of(value) == "integer" and "number" in types)


def _readings(value: Any) -> list[Any]:
    """What else the model may have meant. A fraction has no text: 1.10 has become 1.1."""
    if isinstance(value, int):
        return [json.dumps(value)]
    if isinstance(value, float):
        return [int(value)] if value.is_integer() and abs(value) < 2**53 else []
    if not isinstance(value, str):
        return []
    text = value.strip()
    if _INTEGER.fullmatch(text):
        return [int(text)]
    if text.lower() in ("true", "false"):
        return [text.lower() == "true"]
    try:
        read = json.loads(text)
    except (ValueError, RecursionError):
        return []
    if isinstance(read, float):
        return [read, *_readings(read)] if math.isfinite(read) else []
    return [read]
