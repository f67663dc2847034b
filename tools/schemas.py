"""Reads tools' JSON Schemas, and writes them as every provider accepts them.

One schema that a provider refuses fails every turn, so a request holds only the common subset. A
tool that cannot be said in it is left out of the request, and the model finds it by search.
"""

import json
import re
from typing import Any
from urllib.parse import unquote

from ..models.chat import Wire

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")

# The strictest of the three: OpenAI's letters and length, and Gemini's first character.
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PROPERTY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_BOUNDS = ("minimum", "maximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_MOST_PARTS = 2_000
_DEEPEST = 24


class TooIntricate(Exception):
    """A schema holds itself, or unfolds to more parts than are worth reading."""


class _NotPortable(Exception):
    pass


class SchemaReader:
    """Reads the parts of one schema. Its work is bounded, whatever the schema refers to."""

    def __init__(self, root: Wire, most_parts: int) -> None:
        self._root, self._parts_left = root, most_parts

    def flattened(self, part: Any, depth: int) -> Wire:
        """The part, with its `$ref` and `allOf` merged into it."""
        self._parts_left -= 1
        if depth > _DEEPEST or self._parts_left < 0:
            raise TooIntricate
        if not isinstance(part, dict):
            return {}
        others = [_target(part["$ref"], self._root)] if "$ref" in part else []
        merged = {key: value for key, value in part.items() if key not in ("$ref", "allOf")}
        for other in others + listed(part, "allOf"):
            more = self.flattened(other, depth + 1)
            properties = {**properties_of(more), **properties_of(merged)}
            required = [*listed(more, "required"), *listed(merged, "required")]
            merged = {**more, **merged}
            if properties:
                merged |= {"properties": properties, "required": required}
        return merged


def portable(name: str, parameters: Wire) -> Wire | None:
    """The parameters as OpenAI, Anthropic and Gemini all take them. None if there is no way."""
    if not _TOOL_NAME.fullmatch(name):
        return None
    try:
        whole = _Writer(parameters).write({**parameters, "type": "object"}, 0)
    except (_NotPortable, TooIntricate):
        return None
    # A choice at the top is refused, and may be dropped only if it names no argument.
    if any(choice.get("properties") for choice in whole.pop("anyOf", ())):
        return None
    whole.pop("enum", None)
    return {**whole, "type": "object", "properties": whole.get("properties", {})}


def choices_of(part: Wire) -> list[Any]:
    return listed(part, "anyOf") or listed(part, "oneOf")


def properties_of(part: Wire) -> Wire:
    properties = part.get("properties")
    return properties if isinstance(properties, dict) else {}


def listed(part: Wire, key: str) -> list[Any]:
    value = part.get(key)
    return value if isinstance(value, list) else []


def types_of(part: Wire) -> list[str]:
    """The types that a part states or implies. With none, it takes anything."""
    stated = listed(part, "type") or [part.get("type")]
    types = [each for each in stated if each in TYPES]
    if not types:
        types = [type_of(each) for each in _allowed_values(part)]
    if not types and "properties" in part:
        types = ["object"]
    if not types and "items" in part:
        types = ["array"]
    if types and part.get("nullable") is True:
        types.append("null")
    return list(dict.fromkeys(types))


def type_of(value: Any) -> str:
    names = {str: "string", int: "integer", float: "number", bool: "boolean"}
    return (names | {list: "array", dict: "object"}).get(type(value), "null")


def _allowed_values(part: Wire) -> list[Any]:
    return [part["const"]] if "const" in part else listed(part, "enum")


def _target(reference: Any, root: Wire) -> Any:
    """Only references within the schema are followed: nothing is fetched."""
    if not (isinstance(reference, str) and reference.startswith("#")):
        return {}
    found: Any = root
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(place): each for place, each in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return found


class _Writer:
    def __init__(self, root: Wire) -> None:
        self._reader = SchemaReader(root, _MOST_PARTS)

    def write(self, given: Any, depth: int) -> Wire:
        part = self._reader.flattened(given, depth)
        types, written = types_of(part), self._plain_keys(part)
        if len(types) > 1:
            bare = {key: value for key, value in part.items() if key not in written}
            each_type = ({**bare, "type": each, "nullable": False} for each in types)
            return {**written, "anyOf": [self.write(each, depth + 1) for each in each_type]}
        if (choices := choices_of(part)) and (not types or depth == 0):
            written["anyOf"] = [self.write(each, depth + 1) for each in choices]
        elif any(properties_of(self._reader.flattened(each, depth)) for each in choices):
            raise _NotPortable
        if types:
            written |= self._typed_keys(part, types[0], depth)
        return {key: written[key] for key in (*part, *written) if key in written}

    def _plain_keys(self, part: Wire) -> Wire:
        kept = {key: part[key] for key in _BOUNDS if type(part.get(key)) in (int, float)}
        kept |= {key: part[key] for key in _COUNTS if type(part.get(key)) is int and part[key] >= 0}
        if isinstance(part.get("description"), str):
            kept["description"] = part["description"]
        if "default" in part:
            kept["default"] = part["default"]
        return kept

    def _typed_keys(self, part: Wire, kind: str, depth: int) -> Wire:
        written: Wire = {"type": kind}
        values = [each for each in _allowed_values(part) if each is not None]
        hints = [f"{key}: {part[key]}" for key in ("format", "pattern") if key in part]
        if kind == "string" and values and all(isinstance(v, str) and v for v in values):
            written["enum"] = values
        elif values and kind != "null":  # Gemini's are texts, and none is empty.
            hints.append(f"one of {json.dumps(values, ensure_ascii=False)}")
        if kind == "object" and depth and not properties_of(part):
            hints.append("a JSON object")  # Gemini is told that it is a string.
        if hints and kind != "null":
            said = self._plain_keys(part).get("description", "")
            written["description"] = f"{said} ({'; '.join(hints)})".lstrip()
        if kind == "array":
            places = listed(part, "prefixItems") or listed(part, "items")
            items = {"anyOf": places} if places else part.get("items")
            written["items"] = self.write(items, depth + 1)
        if kind == "object":
            written |= self._object_keys(part, depth)
        return written

    def _object_keys(self, part: Wire, depth: int) -> Wire:
        properties = properties_of(part)
        is_open = not properties and isinstance(part.get("additionalProperties"), dict)
        if (is_open and depth == 0) or not all(map(_PROPERTY_NAME.fullmatch, properties)):
            raise _NotPortable
        if not properties:
            return {}
        written: Wire = {
            "properties": {name: self.write(each, depth + 1) for name, each in properties.items()}
        }
        if required := [name for name in properties if name in listed(part, "required")]:
            written["required"] = required
        return written
