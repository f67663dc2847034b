"""Writes tools' JSON Schemas as every provider accepts them, and fits arguments to them.

One schema that a provider refuses fails every turn, so a request holds only the common subset. A
tool that cannot be said in it is left out of the request, and the model finds it by search.
"""

import json
import math
import re
from itertools import chain, repeat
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


class _SchemaReader:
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
        whole = _PortableWriter(parameters, _MOST_PARTS).write({**parameters, "type": "object"}, 0)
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
    """What a reference within the schema points to. Nothing is fetched."""
    if not (isinstance(reference, str) and reference.startswith("#")):
        return {}
    found: Any = root
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(place): each for place, each in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return found


class _PortableWriter(_SchemaReader):
    def write(self, given: Any, depth: int) -> Wire:
        part = self.flattened(given, depth)
        types, written = types_of(part), self._plain_keys(part)
        if len(types) > 1:
            bare = {key: value for key, value in part.items() if key not in written}
            each_type = ({**bare, "type": each, "nullable": False} for each in types)
            return {**written, "anyOf": [self.write(each, depth + 1) for each in each_type]}
        if (choices := choices_of(part)) and (not types or depth == 0):
            written["anyOf"] = [self.write(each, depth + 1) for each in choices]
        elif any(properties_of(self.flattened(each, depth)) for each in choices):
            raise _NotPortable
        if types:
            written |= self._typed_keys(part, types[0], depth)
        return {key: written[key] for key in (*part, *written) if key in written}

    def _plain_keys(self, part: Wire) -> Wire:
        kept = {key: part[key] for key in _BOUNDS if type(part.get(key)) in (int, float)}
        kept |= {key: part[key] for key in _COUNTS if type(part.get(key)) is int and part[key] >= 0}
        if isinstance(part.get("description"), str):
            kept["description"] = part["description"]
        if part.get("default") not in (None, "", []):  # That it is optional says as much.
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


_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_MOST_ARGUMENT_PARTS = 50_000


def conformed(arguments: Wire, schema: Wire) -> Wire:
    """The arguments, with the types that the schema asks for.

    Only what can mean one thing is changed; the rest is left for the tool to refuse. Each argument
    goes by itself, so that one which cannot be followed leaves the others mended.
    """
    result = {}
    for name, given in arguments.items():
        try:
            conformer = _Conformer(schema, _MOST_ARGUMENT_PARTS)
            result |= conformer.value({name: given}, {**schema, "type": "object"}, 0)
        except TooIntricate:
            result[name] = given
    return result


class _Conformer(_SchemaReader):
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
        part = self.flattened(given, depth)
        if not (choices := choices_of(part)):
            return [part]
        shared = {key: value for key, value in part.items() if key not in ("anyOf", "oneOf")}
        merged = ({"allOf": [choice, shared]} for choice in choices)
        return [each for choice in merged for each in self._alternatives(choice, depth + 1)]


def _means_absent(value: Any, types: set[str]) -> bool:
    """Whether the value stands for none. A null that the schema offers may clear a due date."""
    if value is None:
        return "null" not in types
    return value == "" and bool(types) and "string" not in types


def _types(alternatives: list[Wire]) -> set[str]:
    """The types that the alternatives take. Empty if any value will do."""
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
