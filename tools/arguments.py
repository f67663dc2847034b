"""Gives a model's arguments the types that the tool's schema asks for.

Only what can mean one thing is changed. Anything else is left for the tool to refuse.
"""

import json
import math
import re
from typing import Any

from ..models.chat import Wire
from .schemas import choices_of, flattened, listed, properties_of, type_of, types_of

_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_DEEPEST = 8


def conformed(arguments: Wire, schema: Wire) -> Wire:
    return _object(arguments, _alternatives(schema, schema), schema)


def _value(value: Any, part: Any, root: Wire) -> Any:
    alternatives = _alternatives(part, root)
    types = _types(alternatives)
    if types and not _is_among(value, types):
        value = next((each for each in _readings(value) if _is_among(each, types)), value)
    fitting = [each for each in alternatives if type_of(value) in types_of(each)]
    if isinstance(value, dict):
        return _object(value, fitting, root)
    if isinstance(value, list) and fitting:
        places = listed(fitting[0], "prefixItems") or listed(fitting[0], "items")
        rest = {"anyOf": [each.get("items") for each in fitting]}
        parts = places + [rest] * len(value)
        return [_value(item, part, root) for item, part in zip(value, parts, strict=False)]
    return value


def _object(value: Wire, alternatives: list[Wire], root: Wire) -> Wire:
    result = {}
    for name, given in value.items():
        naming = [each for each in alternatives if name in properties_of(each)]
        if not naming:
            others = {"anyOf": [each.get("additionalProperties") for each in alternatives]}
            result[name] = _value(given, others, root)
            continue
        part = {"anyOf": [properties_of(each)[name] for each in naming]}
        is_optional = not all(name in listed(each, "required") for each in naming)
        if not (is_optional and _means_absent(given, _types(_alternatives(part, root)))):
            result[name] = _value(given, part, root)
    return result


def _means_absent(value: Any, types: set[str]) -> bool:
    """Where the schema itself offers null, it is a value: it may clear a due date."""
    if value is None:
        return "null" not in types
    return value == "" and bool(types) and "string" not in types


def _alternatives(part: Any, root: Wire, depth: int = 0) -> list[Wire]:
    """The schemas of which a value must fit one."""
    part = flattened(part, root)
    if not (choices := choices_of(part)) or depth > _DEEPEST:
        return [part]
    shared = {key: value for key, value in part.items() if key not in ("anyOf", "oneOf")}
    merged = ({"allOf": [choice, shared]} for choice in choices if choice is not part)
    return [each for choice in merged for each in _alternatives(choice, root, depth + 2)]


def _types(alternatives: list[Wire]) -> set[str]:
    """None if any value will do."""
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
